"""The rules that say why a process has stopped serving."""
