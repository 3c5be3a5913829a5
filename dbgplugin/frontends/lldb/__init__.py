"""The plugin in lldb."""
