"""Bytes to structures. Nothing here knows a process."""
