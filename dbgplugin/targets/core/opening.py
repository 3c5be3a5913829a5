"""Opens a file that is known to be a core of one format, be it whole or slim."""

from __future__ import annotations

from dbgplugin.formats.files import File
from dbgplugin.model.options import FileSearch
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.elf_core import ElfCore
from dbgplugin.targets.core.macho_core import MachOCore
from dbgplugin.targets.core.slim_core import SlimElfCore, SlimMachOCore


def elf_core(file: File, search: FileSearch) -> Core:
    core = ElfCore(file, search)
    return core if core.slim_note is None else SlimElfCore(file, search)


def macho_core(file: File, search: FileSearch) -> Core:
    core = MachOCore(file, search)
    return core if core.slim_note is None else SlimMachOCore(file, search)
