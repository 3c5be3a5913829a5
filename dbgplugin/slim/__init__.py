"""Shrinks a core to what a walk reads. `targets.slim_core` reads the result."""
