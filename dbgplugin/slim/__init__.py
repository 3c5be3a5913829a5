"""Shrinks a core to what a walk reads. `targets.core.slim_core` reads the result."""
