"""Core files, full or slim."""
