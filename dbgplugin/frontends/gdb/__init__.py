"""The plugin in gdb."""
