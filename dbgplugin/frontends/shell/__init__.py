"""The `jstack-walk` program."""

from dbgplugin.frontends.shell.program import main

__all__ = ["main"]
