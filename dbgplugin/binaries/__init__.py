"""Executables and libraries, from a file or from the target's memory."""
