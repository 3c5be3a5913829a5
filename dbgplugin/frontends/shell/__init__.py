"""The `jstack-walk` program's start-up."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from dbgplugin.frontends.shell import program
from dbgplugin.model.garbage import exit_without_freeing


def main(argv: Sequence[str] | None = None) -> int:
    """Imports and runs the program, as the last thing that its process does, and returns the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    return exit_without_freeing(lambda: program.run(words))
