"""A running process on this machine."""
