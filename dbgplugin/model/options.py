"""What a caller may ask of a walk."""

from __future__ import annotations

from dataclasses import dataclass

MODES = ("vmx", "vm", "dwarf", "fp")
# A 1 GiB stack of the smallest frames that real recursion makes stays below this.
DEFAULT_MAX_DEPTH = 50_000_000


@dataclass(frozen=True)
class WalkOptions:
    mode: str = "vmx"
    max_depth: int = DEFAULT_MAX_DEPTH
    tid: int | None = None  # only this thread
    thread: str | None = None  # only the threads with this name, or this id, as the user typed it
    locals: bool = False
    virtual: bool = False
    inlines: bool = False  # of every native frame, whatever that costs


@dataclass(frozen=True)
class FileSearch:
    """Where the files of a process are, when they are needed and have moved."""

    exe: str | None = None
    sysroot: str | None = None
    lib_paths: tuple[str, ...] = ()
    core_folder: str | None = None
