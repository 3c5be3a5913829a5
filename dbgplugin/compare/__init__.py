"""Aligns our frames with a debugger's own."""
