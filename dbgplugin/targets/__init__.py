"""Implementations of Target: cores and debuggers."""
