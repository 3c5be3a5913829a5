"""The one loop that walks a stack: step, check, and recover from the anchor."""
