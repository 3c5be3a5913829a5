"""The process or core that lldb has."""
