"""Reads the backtraces that people paste from gdb and lldb."""
