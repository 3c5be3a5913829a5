"""How a user reaches a command: gdb, lldb and the shell."""
