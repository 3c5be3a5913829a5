"""The rules that say why a process died, and which frame to blame."""
