"""Walks a core while recording, and writes out what that took."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from dbgplugin.formats.elf.headers import Note
from dbgplugin.model.debug_info import KeptFacts
from dbgplugin.model.options import MODES, WalkOptions
from dbgplugin.model.records import replace
from dbgplugin.process.process import Process
from dbgplugin.slim import extras, macho_writer
from dbgplugin.slim.recording import RecordingMemory, merged
from dbgplugin.slim.stacks import live_ranges
from dbgplugin.slim.writer import write_core
from dbgplugin.survey.session import Session
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.elf_core import ElfCore
from dbgplugin.targets.core.macho_core import MachOCore
from dbgplugin.targets.core.notes import NT_AUXV, NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO, SLIM_NOTE
from dbgplugin.targets.core.slim_core import SlimCore
from dbgplugin.targets.core.slim_note import SlimNote

_NT_ARM_TLS, _NT_ARM_PAC_MASK, _NT_GDB_TDESC = 0x401, 0x406, 0xFF000000
# Not the vector registers: they hold whatever was last copied.
_KEPT_NOTES = (NT_PRSTATUS, NT_PRPSINFO, NT_SIGINFO, NT_AUXV, NT_FILE, _NT_ARM_TLS, _NT_ARM_PAC_MASK, _NT_GDB_TDESC)
_ARGUMENTS_SIZE = 80


def shrink(core: Core, file: BinaryIO, options: WalkOptions, modes: Iterable[str] = MODES) -> list[str]:
    """Writes a core that walks the same with these options, in these modes too. Gives the warnings of the walk."""
    modules = core.note.modules if isinstance(core, SlimCore) else {}
    core.kept_facts = KeptFacts(modules, needs_files=not modules)
    process = Process(core, core.search, RecordingMemory)
    memory = process.memory
    assert isinstance(memory, RecordingMemory)
    session, auxv = Session(core, core.search, process), core.notes.auxv if isinstance(core, ElfCore) else {}
    options = replace(options, inlines=True, own_registers=True)
    survey = session.survey(options)
    warnings = list(dict.fromkeys([*core.warnings, *survey.report.warnings]))
    for mode in modes:
        if mode != options.mode:
            session.survey(replace(options, mode=mode))

    for stack in survey.stacks:
        for start, end in merged(live_ranges(session, stack, auxv)) if stack.tid is not None else ():
            memory.keep(start, end)
    if session.jvm:
        extras.keep_jvm_metadata(memory, session.jvm, {frame.site for s in survey.stacks for frame in s.frames})
    if isinstance(core, ElfCore):
        extras.keep_modules(memory, process, auxv)
        extras.keep_constant_pages(memory, process)
    else:
        macho_writer.keep_images(memory, process)

    held = memory.ranges()
    note = SlimNote(held, list(core.mappings()), modules, warnings).encode()
    if isinstance(core, ElfCore):
        write_core(file, core.header, [*_kept_notes(core), Note(*SLIM_NOTE, note)], held, process)
    else:
        assert isinstance(core, MachOCore)
        macho_writer.write_core(file, core, note, held, process)
    return warnings


def _kept_notes(core: ElfCore) -> Iterator[Note]:
    for note in core.read_notes():
        if note.owner == b"CORE" and note.type == NT_PRPSINFO:
            # It ends with the start of the command line, of which only the program is kept.
            program = note.data[-_ARGUMENTS_SIZE:].partition(b" ")[0]
            yield note._replace(data=(note.data[:-_ARGUMENTS_SIZE] + program).ljust(len(note.data), b"\0"))
        elif note.owner in (b"CORE", b"LINUX", b"GDB") and note.type in _KEPT_NOTES:
            yield note
