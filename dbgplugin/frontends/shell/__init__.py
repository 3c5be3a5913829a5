"""The `jstack-walk` program's start-up."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader

from dbgplugin.model.garbage import exit_without_freeing


def main(argv: Sequence[str] | None = None) -> int:
    """Imports and runs the program, as the last thing that its process does, and returns the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    sys.meta_path.insert(0, _OwnModules())
    return exit_without_freeing(lambda: import_module(f"{__name__}.program").run(words))


class _OwnModules:
    """Finds our plain modules, of which a walk imports two hundred, without Python's search for other kinds."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not path or not name.startswith("dbgplugin."):
            return None
        file = f"{path[0]}{os.sep}{name.rpartition('.')[2]}.py"
        spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
        spec.has_location = True
        return spec if os.access(file, os.R_OK) else None
