"""Lays out a slim core of a macOS process: a Mach-O core like lldb's, with one more note."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from dbgplugin.arch.darwin import CONTEXT_REGISTERS, THREAD_STATE_FLAVORS
from dbgplugin.formats.elf.headers import PF_X
from dbgplugin.formats.macho import core as macho
from dbgplugin.formats.macho.headers import MAGIC, MH_CORE, Image
from dbgplugin.model.errors import TargetError
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.ranges import pages_of
from dbgplugin.process.macho_module import MachOModule
from dbgplugin.process.process import Process
from dbgplugin.slim.preview import Preview
from dbgplugin.slim.recording import RecordingMemory
from dbgplugin.slim.writer import aligned, loads_for, write_loads
from dbgplugin.targets.core.macho_core import MachOCore

_READ_WRITE, _READ_EXECUTE = 3, 5


def keep_images(memory: RecordingMemory, process: Process) -> None:
    """Keeps the load commands of the images in use, and whole pages of what is only a copy of a file, as for ELF."""
    for module in process.modules:
        if isinstance(module, MachOModule) and module.is_in_use:
            memory.keep_whole(module.start, module.start + Image.HEADER_SIZE + len(module.image.commands))
    for page in pages_of(memory.ranges()):
        owner = process.modules.at(page)
        with suppress(TargetError):
            if isinstance(owner, MachOModule) and owner.constant_segment_at(page):
                memory.keep_whole(page, page + PAGE_SIZE)


def write_core(file: BinaryIO, core: MachOCore, note: bytes, held: Sequence[tuple[int, int]], process: Process) -> None:
    """Writes it without the vector registers, which hold whatever was last copied."""
    tids, flavor = [thread.tid for thread in core.threads()], THREAD_STATE_FLAVORS[core.arch.name][0]
    preview, numbers = process.target, CONTEXT_REGISTERS[core.arch.name].numbers
    assert isinstance(preview, Preview)
    states = (preview.blanked_state(tid, core.general_state(tid) or b"", 0, numbers) for tid in tids)
    commands = [struct.pack("<4I", macho.LC_THREAD, 16 + len(s), flavor, len(s) // 4) + s for s in states]
    notes = {
        macho.SLIM_NOTE: note,
        macho.THREAD_IDS_NOTE: json.dumps({"threads": [{"thread_id": tid} for tid in tids]}).encode(),
        macho.ADDRESS_BITS_NOTE: core.commands.note(macho.ADDRESS_BITS_NOTE),
    }
    kept, loads = {owner: data for owner, data in notes.items() if data}, loads_for(held, process)
    size = sum(map(len, commands)) + len(kept) * macho.NOTE.size + len(loads) * macho.SEGMENT.size
    offset = macho.HEADER.size + size
    for owner, data in kept.items():
        commands.append(macho.NOTE.pack(macho.LC_NOTE, macho.NOTE.size, owner.encode(), offset, len(data)))
        offset += len(data)
    offset = loads_at = aligned(offset)
    for load in loads:
        length, rights = load.end - load.start, _READ_EXECUTE if load.flags & PF_X else _READ_WRITE
        place = load.start, length, offset, length
        commands.append(macho.SEGMENT.pack(macho.LC_SEGMENT_64, macho.SEGMENT.size, *place, rights, rights))
        offset += length
    header = macho.HEADER.pack(MAGIC, core.commands.cpu_type, core.commands.cpu_subtype, MH_CORE, len(commands), size)
    file.write(b"".join([header, *commands, *kept.values()]).ljust(loads_at, b"\0"))
    write_loads(file, loads, process)
