"""Imports the package's own modules, each only once it is used. Importing is about half of a small run.

`from package import module` gives a module whose code runs when one of its names is first looked up. So an import
stands at the top of a file even if few runs need it, or if it needs a library that a debugger's Python lacks. Any
other form of import runs the module at once.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

_OF_THE_IMPORT_SYSTEM = {
    f"__{name}__" for name in ("name", "class", "spec", "loader", "package", "path", "file", "cached")
}
_deferred: dict[str, ModuleType] = {}


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """Finds our modules, without Python's search for other kinds of file."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not path or not name.startswith(f"{__package__}."):
            return None
        stem = f"{path[0]}{os.sep}{name.rpartition('.')[2]}"
        for file, folders in (f"{stem}.py", None), (f"{stem}{os.sep}__init__.py", [stem]):
            if os.access(file, os.R_OK):
                spec = ModuleSpec(name, _Loader(name, file), origin=file)
                spec.submodule_search_locations = folders
                return spec
        return None


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return _Package(spec.name) if spec.submodule_search_locations else _deferred.get(spec.name)

    def get_data(self, path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:  # a buffer costs three more system calls
            return file.readall()

    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = self.path
        super().exec_module(module)
        if _deferred.pop(self.name, None):
            module.__class__ = ModuleType


class _Package(ModuleType):
    def __getattr__(self, name: str) -> ModuleType:
        if name.startswith("_") or not os.access(file := f"{self.__path__[0]}{os.sep}{name}.py", os.R_OK):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        qualified = f"{self.__name__}.{name}"
        return sys.modules.get(qualified) or _deferred.get(qualified) or _defer(qualified, file)


def _defer(name: str, file: str) -> ModuleType:
    module = ModuleType(name)
    module.__file__, module.__class__ = file, _Deferred
    return _deferred.setdefault(name, module)


class _Deferred(ModuleType):
    """A module whose code has yet to finish. An ordinary import runs that in it, and makes any other thread wait.

    The library's LazyLoader has no lock before Python 3.12, and lldb calls us on two threads.
    """

    def __getattribute__(self, name: str) -> object:
        return ModuleType.__getattribute__(_ready_for(self, name), name)

    def __setattr__(self, name: str, value: object) -> None:
        ModuleType.__setattr__(_ready_for(self, name), name, value)


def _ready_for(module: ModuleType, name: str) -> ModuleType:
    return module if name in _OF_THE_IMPORT_SYSTEM else import_module(module.__name__)
