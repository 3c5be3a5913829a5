"""Lends a debugger's Python our dependencies, by name, from wherever they were installed."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder

from dbgplugin.formats import demangler

# A debugger only finds the demangler, which is compiled, and leaves importing it to a child.
PACKAGES = ("elftools", demangler.PACKAGE, "tabulate")
# How the `jstack-walk` program tells a debugger that it starts where they are.
FOLDERS_VARIABLE = "JSTACK_WALK_DEPENDENCIES"
# The checkout, or the site-packages that holds the installed package.
HOME = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


class _Finder:
    """Finds our dependencies and no other name. It comes last, so the debugger's own packages win."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._folders = list(folders)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name not in PACKAGES:
            return None
        if spec := self.locate(name):
            return spec
        source = HOME if os.path.exists(os.path.join(HOME, "pyproject.toml")) else "jstack-walk"
        raise ModuleNotFoundError(
            f"the Python package {name} was not found; install jstack-walk with its dependencies "
            f"(python3 -m venv ENV && ENV/bin/pip install {source}), then activate ENV or put ENV/bin on PATH",
            name=name,
        )

    def locate(self, name: str) -> ModuleSpec | None:
        """Finds any package of our installation, without lending it."""
        specs = (PathFinder.find_spec(name, [folder]) for folder in self._candidates())
        return next((spec for spec in specs if spec and spec.origin), None)

    def _candidates(self) -> Iterator[str]:
        yield from self._folders
        yield from filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep))
        yield from standard_folders()
        if active := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
            yield from _site_packages(active)
        yield from _folders_of_program()


def install_finder(folders: Iterable[str] = ()) -> None:
    if not any(isinstance(one, _Finder) for one in sys.meta_path):
        sys.meta_path.append(finder := _Finder(folders))
        demangler.DEMANGLER.find_package = lambda name: finder.locate(name) or PathFinder.find_spec(name)
        demangler.DEMANGLER.find_python = _python_for


def _python_for(package: str) -> str | None:
    """Finds a Python of the version that a package was compiled for: its environment's, or else one on PATH."""
    import shutil  # every start of a debugger loads this module

    tag = re.search(r"\.cpython-3(\d+t?)-", " ".join(os.listdir(package)))
    own = os.path.join(os.path.realpath(package), *[os.pardir] * 4, "bin")  # from lib/python3.N/site-packages
    folders = own, *os.get_exec_path(), os.defpath, os.path.join(sys.base_prefix, "bin")  # Xcode's is on no PATH
    return tag and shutil.which(f"python3.{tag[1]}", path=os.pathsep.join(folders))


def standard_folders() -> Iterator[str]:
    """Yields the places that are searched whatever the environment is."""
    yield HOME
    yield from _site_packages(os.path.join(HOME, ".venv"))


def folders_in_use() -> list[str]:
    """Lists the folders in which this Python has the packages."""
    specs = [PathFinder.find_spec(name) for name in PACKAGES]
    files = [spec.origin.removesuffix(os.sep + "__init__.py") for spec in specs if spec and spec.origin]
    return list(dict.fromkeys(map(os.path.dirname, files)))


def _site_packages(environment: str) -> list[str]:
    import glob

    return sorted(glob.glob(os.path.join(glob.escape(environment), "lib", "python*", "site-packages")))


@cache
def _folders_of_program() -> list[str]:
    """Asks the `jstack-walk` on PATH, which may be a shim or a link and so says nothing by where it lies."""
    import subprocess

    try:
        asked = subprocess.run(["jstack-walk", "--dependency-folders"], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return []
    return os.fsdecode(asked.stdout).splitlines()
