"""Implementations of Target: cores, live processes and debuggers."""
