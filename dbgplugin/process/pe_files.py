"""A DLL's debug information on this machine: its PDB, or the file that MinGW's objcopy split off."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import chain

from dbgplugin.formats.pe import pdb
from dbgplugin.formats.pe.file import PeFile
from dbgplugin.formats.pe.headers import CodeView
from dbgplugin.model import host
from dbgplugin.model.errors import CorruptError, ReadError, TargetError
from dbgplugin.model.names import base_name
from dbgplugin.process.debug_files import checksum_of
from dbgplugin.process.locate import Locator

HOW_TO_SUPPLY = "put a copy beside the dump, or say where it is with --lib-path or --sysroot"
_HOW_TO_SUPPLY_PDB = "put it beside the DLL, or say where it is with --lib-path"
_LONGEST_LINK = 1024


def find_pdb(wanted: CodeView, recorded: str, found: str | None, locator: Locator) -> pdb.Pdb:
    """Finds the PDB of a DLL that was loaded from `recorded`, and whose file here is `found`.

    A ReadError means that there is none of that name, and a CorruptError that those there are cannot be used.
    """
    need, problem = f"{wanted.name} (GUID {wanted.guid}, age {wanted.age})", None
    beside = locator.beside(found, wanted.name) if found else ()
    others = (locator.windows_candidates(path, wanted.key) for path in (_sibling(recorded, wanted.name), wanted.path))
    for file in {file.path: file for file in chain(beside, *others)}.values():
        try:
            return pdb.Pdb(file, wanted)
        except TargetError as error:
            problem = problem or CorruptError(f"{need}, but {file.path} {error.cause}", error.next_step)
    raise problem or ReadError(f"{need}, which was not found", _HOW_TO_SUPPLY_PDB)


def find_debug_file(file: PeFile, recorded: str, locator: Locator, warn: Callable[[str], None]) -> PeFile | None:
    """Finds the file that a DLL's .gnu_debuglink names, and has the checksum of."""
    with suppress(TargetError):
        section = file.section(".gnu_debuglink")
        link = section.read(0, min(section.size, _LONGEST_LINK)) if section else b""
        written = link.partition(b"\0")[0]
        name, at = base_name(host.decode_path(written)), len(written) // 4 * 4 + 4
        places = locator.beside(file.path, name), locator.windows_candidates(_sibling(recorded, name))
        for other in chain(*places) if name else ():
            if checksum_of(other) == int.from_bytes(link[at : at + 4], "little"):
                return PeFile(other.path, other.read)
            warn(f"{other.path} is not used: it is the debug information of a different build")
    return None


def _sibling(path: str, name: str) -> str:
    return path.removesuffix(base_name(path)) + name
