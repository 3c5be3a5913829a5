"""Reads what Linux logs about a process that it ended."""
