"""Walks a core while recording, and writes out what that took."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

from dbgplugin.formats.elf.headers import Note
from dbgplugin.model import garbage
from dbgplugin.model.debug_info import KeptFacts
from dbgplugin.model.descriptor import LibraryFormat
from dbgplugin.model.options import MODES, WalkOptions
from dbgplugin.model.ranges import merged
from dbgplugin.model.records import replace
from dbgplugin.model.stack import Stack
from dbgplugin.model.waits import Examined
from dbgplugin.process.process import Process
from dbgplugin.slim import extras, macho_writer, minidump_writer
from dbgplugin.slim.preview import Preview
from dbgplugin.slim.recording import RecordingMemory
from dbgplugin.slim.redaction import Redaction
from dbgplugin.slim.stacks import live_ranges, sample_of
from dbgplugin.slim.writer import write_core
from dbgplugin.survey.observations import Observations
from dbgplugin.survey.report import Survey
from dbgplugin.survey.session import Session, core_session
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.elf_core import ElfCore
from dbgplugin.targets.core.macho_core import MachOCore
from dbgplugin.targets.core.minidump import MinidumpCore
from dbgplugin.targets.core.notes import NT_AUXV, NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO, SLIM_NOTE
from dbgplugin.targets.core.slim_note import SlimNote

_NT_ARM_TLS, _NT_ARM_PAC_MASK, _NT_GDB_TDESC = 0x401, 0x406, 0xFF000000
# Not the vector registers: they hold whatever was last copied.
_KEPT_NOTES = (NT_PRSTATUS, NT_PRPSINFO, NT_SIGINFO, NT_AUXV, NT_FILE, _NT_ARM_TLS, _NT_ARM_PAC_MASK, _NT_GDB_TDESC)
_ARGUMENTS_SIZE = 80
_WORTH_FREEING = 200_000  # frames in one walk, which is garbage once it is done


def shrink(core: Core, file: BinaryIO, options: WalkOptions, observations: Observations | None = None) -> list[str]:
    """Writes a core that walks the same with these options, in every mode. Gives warnings."""
    unrecorded = core_session(core)  # it also settles where a minidump's threads start
    facts = core.kept_facts or KeptFacts({}, needs_files=True)
    preview = Preview(core, facts._replace(has_filler=facts.has_filler or not options.locals))
    process = Process(preview, core.search, RecordingMemory)
    session, memory = Session(preview, core.search, process), process.memory
    assert isinstance(memory, RecordingMemory)
    options = replace(options, inlines=True, own_registers=options.virtual)
    survey = session.survey(options)
    with garbage.collection(on=sum(len(stack.own_frames) for stack in survey.stacks) > _WORTH_FREEING):
        walks = [options, *_other_walks(options, survey)]
        for other in walks[1:]:
            session.survey(other)
        reads = memory.reads.copy()
        _keep_extras(session, memory, survey.stacks, options, core.notes.auxv if isinstance(core, ElfCore) else {})
        redaction = Redaction(session, walks, reads)
        own_warnings = redaction.apply()
    warnings = list(dict.fromkeys([*core.warnings, *survey.report.warnings]))
    if observations is None:  # by a session that records nothing: the JVM's counters lie beside its command line
        observations = Observations() if survey.has_fault else unrecorded.observe(survey)
    facts, kept = preview.kept_facts, observations.encoded()
    held, mappings = redaction.held, list(core.mappings())
    note = SlimNote(held, mappings, facts.modules, warnings, facts.has_filler, kept, core.has_whole_map).encode()
    with memory.unrecorded():
        if isinstance(core, ElfCore):
            write_core(file, core.header, [*_kept_notes(core, preview), Note(*SLIM_NOTE, note)], held, process)
        elif isinstance(core, MinidumpCore):
            minidump_writer.write_core(file, core, note, held, process)
        else:
            assert isinstance(core, MachOCore)
            macho_writer.write_core(file, core, note, held, process)
    return [*warnings, *own_warnings]


def dry_run(session: Session, survey: Survey, options: WalkOptions, auxv: Mapping[int, int]) -> None:
    """Reads what `shrink` would beyond this survey, so that a live JVM's pause can copy it."""
    if survey.has_unmounted and Examined.VIRTUAL_THREADS in survey.report.examined:
        session.survey(replace(options, thorough=True))
    memory = RecordingMemory(session.process.arch, session.process.memory.read)
    _keep_extras(session, memory, survey.stacks, options, auxv)


def _other_walks(options: WalkOptions, survey: Survey) -> Iterator[WalkOptions]:
    """Gives those of `explain` and of the other modes. They need the same for threads whose stacks are alike."""
    few = replace(options, sample=sample_of(survey.stacks))
    if Examined.VIRTUAL_THREADS in survey.report.examined:  # or all would come along
        yield replace(options if survey.has_unmounted else few, thorough=True)
    yield from (replace(few, mode=mode) for mode in MODES if mode != options.mode)


def _keep_extras(
    session: Session, memory: RecordingMemory, stacks: Sequence[Stack], options: WalkOptions, auxv: Mapping[int, int]
) -> None:
    process = session.process
    keep = memory.keep_whole if options.locals else memory.keep
    for stack in stacks:
        for start, end in merged(live_ranges(session, stack, auxv)) if stack.tid is not None else ():
            keep(start, end)
    if session.jvm:
        extras.keep_jvm_metadata(memory, session.jvm, {frame.site for stack in stacks for frame in stack.own_frames})
    if process.arch.library_format is LibraryFormat.ELF:
        extras.keep_modules(memory, process, auxv)
        extras.keep_constant_pages(memory, process)
    elif process.arch.library_format is LibraryFormat.PE:
        minidump_writer.keep_headers(memory, process)
    else:
        macho_writer.keep_images(memory, process)


def _kept_notes(core: ElfCore, preview: Preview) -> Iterator[Note]:
    block, thread_id = core.arch.prstatus, core.header.layout("16xPPi")
    assert block
    for note in core.read_notes():
        if note.owner == b"CORE" and note.type == NT_PRPSINFO:
            # It ends with the start of the command line, of which only the program is kept.
            program = note.data[-_ARGUMENTS_SIZE:].partition(b" ")[0].partition(b"\0")[0]
            yield note._replace(data=(note.data[:-_ARGUMENTS_SIZE] + program).ljust(len(note.data), b"\0"))
        elif note.owner == b"CORE" and note.type == NT_PRSTATUS and len(note.data) >= thread_id.size:
            tid = thread_id.unpack_from(note.data)[-1]
            yield note._replace(data=preview.blanked_state(tid, note.data, block.offset, block.numbers))
        elif note.owner in (b"CORE", b"LINUX", b"GDB") and note.type in _KEPT_NOTES:
            yield note
