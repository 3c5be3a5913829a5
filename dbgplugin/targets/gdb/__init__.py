"""The process or core that gdb has."""
