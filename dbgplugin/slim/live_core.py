"""Writes slim cores of a live JVM. Its snapshot is presented as the core that the kernel would have written of it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from dbgplugin.formats.elf.headers import Header, Note
from dbgplugin.formats.files import File
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.registers import Registers
from dbgplugin.model.stack import Stack
from dbgplugin.model.target import MemoryRange, OsThread
from dbgplugin.process.process import Process
from dbgplugin.slim.shrink import dry_run, shrink
from dbgplugin.slim.writer import write_core
from dbgplugin.survey.live import LiveJvm
from dbgplugin.survey.live_observations import Observer
from dbgplugin.survey.report import Survey
from dbgplugin.survey.session import Session
from dbgplugin.targets.core.elf_core import ElfCore
from dbgplugin.targets.core.notes import (
    NT_AUXV,
    NT_FILE,
    NT_PRPSINFO,
    NT_PRSTATUS,
    SIGNATURE_NOTE,
    UNKNOWN_REGISTER,
    CoreNotes,
)
from dbgplugin.targets.live.running import RunningProcess
from dbgplugin.targets.live.snapshot import Snapshot


def shrink_live(jvm: LiveJvm, file: BinaryIO, options: WalkOptions) -> list[str]:
    """Writes a slim core. It keeps more than a walk reads, which is copied as far as a dry run foresees it."""
    auxv = CoreNotes(jvm.process.arch, [Note(b"CORE", NT_AUXV, jvm.process.auxv)]).auxv
    jvm.dry_run(lambda session: dry_run(session, _survey(session, options), options, auxv))
    observer = Observer(jvm)
    reading = jvm.read(lambda session: _survey(session, options), options)
    observed = observer.observe(reading.result)
    inner = {thread.tid: thread.inner_tid or thread.tid for thread in reading.snapshot.threads()}
    observed = observed._replace(channels={inner.get(tid, tid): one for tid, one in observed.channels.items()})
    with _as_core(jvm.process, reading.snapshot, jvm.search, reading.result.stacks) as core:
        core.warnings += reading.warnings
        return shrink(core, file, options, observed)


def _survey(session: Session, options: WalkOptions) -> Survey:
    """Surveys, and reads what shows the objects that it met to be real, so that references to them are no data."""
    survey = session.survey(options)
    if jvm := session.jvm:
        with jvm.memory.if_at_hand():
            for klass in list(jvm.objects.classes_met):
                jvm.objects.is_klass(klass)
    return survey


class _LiveCore(ElfCore):
    """A core whose file holds only the notes, and whose memory is a snapshot's."""

    def __init__(self, file: File, search: FileSearch, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        super().__init__(file, search)
        self.pid = snapshot.pid  # by which its files are found

    def read(self, address: int, size: int) -> bytes:
        return self._snapshot.read(address, size)

    def mappings(self) -> Sequence[MemoryRange]:
        return self._snapshot.mappings()


@contextmanager
def _as_core(
    process: RunningProcess, snapshot: Snapshot, search: FileSearch, stacks: Sequence[Stack]
) -> Iterator[ElfCore]:
    """Presents a snapshot as a core. Ids are those of the process's own PID namespace, which its locks record too."""
    tops = {stack.tid: stack.frames[0].registers for stack in stacks if stack.frames}
    with tempfile.TemporaryFile() as file:
        write_core(file, process.header, _notes(process, snapshot, tops), [], Process(snapshot))
        file.flush()
        yield _LiveCore(File(f"/proc/self/fd/{file.fileno()}"), search, snapshot)


def _notes(process: RunningProcess, snapshot: Snapshot, tops: Mapping[int | None, Registers]) -> Iterator[Note]:
    header = process.header
    size = max(map(len, snapshot.register_sets.values()), default=0)
    for thread in snapshot.threads():
        if registers := snapshot.register_sets.get(thread.tid):
            registers += bytes(header.word_size)  # no floating-point registers follow
        elif thread.tid in snapshot.blocked:
            registers = _known_registers(header, snapshot, thread.tid, tops.get(thread.tid))
            registers = registers.ljust(size, UNKNOWN_REGISTER) + UNKNOWN_REGISTER * header.word_size
        else:
            continue
        yield Note(b"CORE", NT_PRSTATUS, _status(header, thread) + registers)
    yield Note(b"CORE", NT_PRPSINFO, _process_info(process, snapshot))
    yield Note(b"CORE", NT_AUXV, process.auxv)
    files = [mapping for mapping in snapshot.mappings() if (mapping.path or "").startswith("/")]
    rows = (header.layout("PPP").pack(file.start, file.end, file.file_offset // PAGE_SIZE) for file in files)
    names = (os.fsencode(file.path or "") + b"\0" for file in files)
    yield Note(b"CORE", NT_FILE, b"".join([header.layout("PP").pack(len(files), PAGE_SIZE), *rows, *names]))
    if process.signature_mask:
        yield Note(*SIGNATURE_NOTE, process.signature_mask)


def _known_registers(header: Header, snapshot: Snapshot, tid: int, top: Registers | None) -> bytes:
    """Packs the registers of a thread that was not stopped, with any that its walk worked out from the stack."""
    arch, known, word = snapshot.arch, dict(snapshot.registers(tid)), header.layout("P")
    assert arch.prstatus
    if top and top.interrupted:
        known = {**top.others, **({} if top.fp is None else {arch.fp: top.fp}), **known}
    values = (None if number is None else known.get(number) for number in arch.prstatus.numbers)
    return b"".join(UNKNOWN_REGISTER * word.size if value is None else word.pack(value) for value in values)


def _status(header: Header, thread: OsThread) -> bytes:
    """Packs the start of a struct elf_prstatus: no signal, the id, and all of the CPU time as the user's."""
    seconds, microseconds = divmod(round(1e6 * (thread.cpu_seconds or 0)), 1_000_000)
    return header.layout("16xPPi12x8P").pack(0, 0, thread.inner_tid or thread.tid, seconds, microseconds, *[0] * 6)


def _process_info(process: RunningProcess, snapshot: Snapshot) -> bytes:
    """Packs a struct elf_prpsinfo: the id, the name, and the program without its arguments."""
    name = next((thread.name for thread in snapshot.threads() if thread.tid == process.pid), None) or ""
    before_id = 24 if process.header.word_size == 8 else 12
    fields = process.inner_pid or process.pid, name.encode()[:15], os.fsencode(process.program)[:79]
    return process.header.layout(f"{before_id}xi12x16s80s").pack(*fields)
