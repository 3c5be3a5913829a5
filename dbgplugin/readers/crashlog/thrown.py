"""Reads the type of a C++ exception from the DLL that threw it. A Windows log says only where it is described."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.model.errors import attempt
from dbgplugin.model.memory import Memory
from dbgplugin.model.names import base_name
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import replace
from dbgplugin.model.report import Evidence, Frame
from dbgplugin.model.target import Signal
from dbgplugin.native.runtime.msvc import thrown_exception
from dbgplugin.readers.crashlog.libraries import LibraryFinder
from dbgplugin.readers.crashlog.machine import Machine
from dbgplugin.readers.crashlog.target import LoggedProcess


def thrown_type(machine: Machine, signal: Signal, frames: Sequence[Frame], search: FileSearch) -> Evidence | None:
    arch, base = machine.arch, signal.parameters[3:4]
    library = next((library for library in machine.libraries if library.start in base), None)
    if arch is None or library is None:
        return None
    own = [frame for frame in frames if frame.module == base_name(library.path)]
    image = LibraryFinder(machine, arch, search).find(library, own).image
    if image is None:
        return None
    memory = Memory(arch, LoggedProcess(machine, arch, [image]).read)
    thrown = attempt(lambda: thrown_exception(memory, signal.parameters))
    return thrown and replace(thrown, message=None)  # the file's variables are not the process's
