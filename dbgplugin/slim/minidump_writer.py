"""Lays out a slim copy of a minidump: a minidump still, with one more stream."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from struct import Struct
from typing import BinaryIO

from dbgplugin.arch.windows import pack_context
from dbgplugin.formats import minidump as mdmp
from dbgplugin.formats.minidump import Stream
from dbgplugin.model.errors import attempt
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.ranges import Range
from dbgplugin.process.process import Process
from dbgplugin.slim.recording import RecordingMemory
from dbgplugin.slim.writer import aligned, loads_for, write_loads
from dbgplugin.targets.core.minidump import WINDOWS, X86_64, MinidumpCore

_DIRECTORY_ROWS = 12


def keep_headers(memory: RecordingMemory, process: Process) -> None:
    """Keeps the first page of each library, by which a debugger knows it."""
    for module in process.modules:
        memory.keep_whole(module.start, module.start + PAGE_SIZE)


def write_core(file: BinaryIO, core: MinidumpCore, note: bytes, held: Sequence[Range], process: Process) -> None:
    """Writes it without the handles, comments and vector registers, which may all hold a user's data."""
    out = _Streams()
    out.add(Stream.SYSTEM, mdmp.SYSTEM.pack(X86_64, WINDOWS, out.text("")))
    out.add(Stream.MISC, mdmp.MISC.pack(mdmp.MISC.size, 0 if core.pid is None else mdmp.HAS_PID, core.pid or 0))
    _add_threads(out, core, process)
    _add_modules(out, core)
    out.add(Stream.SLIM_NOTE, note)
    loads = loads_for(held, process)
    loads_at = aligned(len(out.data) + mdmp.MEMORY64_HEAD.size + len(loads) * mdmp.MEMORY64.size)
    rows = (mdmp.MEMORY64.pack(load.start, load.end - load.start) for load in loads)
    out.add(Stream.MEMORY64, b"".join([mdmp.MEMORY64_HEAD.pack(len(loads), loads_at), *rows]))
    file.write(out.finished(mdmp.WITH_FULL_MEMORY if core.has_full_memory else 0).ljust(loads_at, b"\0"))
    write_loads(file, loads, process)


def _add_threads(out: _Streams, core: MinidumpCore, process: Process) -> None:
    threads, names, infos = [], [], []
    for thread in core.threads():
        tid, seconds = thread.tid, thread.cpu_seconds
        registers: Mapping[int, int] = attempt(lambda: process.target.registers(tid)) or {}  # noqa: B023 - called at once
        context = out.located(pack_context(registers)) if registers else (0, 0)
        threads.append((tid, core.listed[tid].teb if tid in core.listed else 0, 0, 0, 0, *context))
        names += [(tid, out.text(thread.name))] if thread.name else []
        flags = (mdmp.WRITES_DUMP if thread.writes_dump else 0) | (mdmp.HAS_NO_TIMES if seconds is None else 0)
        infos.append((tid, flags, 0, round((seconds or 0) * mdmp.TICKS_A_SECOND)))
        if thread.signal and core.exception:
            # The exception's other registers are on the stack, where they have been tried for data.
            place = dict(zip((core.arch.pc, core.arch.sp), thread.raised_at or ()))
            context = context if place.items() <= registers.items() else out.located(pack_context(place))
            out.add(Stream.EXCEPTION, mdmp.EXCEPTION.pack(tid, core.exception_record, *context))
    out.add_list(Stream.THREADS, mdmp.THREAD, threads)
    out.add_list(Stream.THREAD_NAMES, mdmp.THREAD_NAME, names)
    out.add_table(Stream.THREAD_INFO, mdmp.THREAD_INFO, infos)


def _add_modules(out: _Streams, core: MinidumpCore) -> None:
    modules = [
        (one.start, one.size, one.checksum, one.timestamp, out.text(one.path or ""), *out.located(one.codeview))
        for one in core.modules
    ]
    out.add_list(Stream.MODULES, mdmp.MODULE, modules)
    unloaded = [(one.start, one.end - one.start, out.text(one.path or "")) for one in core.unloaded]
    out.add_table(Stream.UNLOADED_MODULES, mdmp.UNLOADED, unloaded)


class _Streams:
    """All of a minidump but its memory."""

    def __init__(self) -> None:
        self.data = bytearray(mdmp.HEADER.size + _DIRECTORY_ROWS * mdmp.DIRECTORY_ROW.size)
        self._directory: list[bytes] = []

    def located(self, content: bytes) -> tuple[int, int]:
        """Appends some bytes, and gives their size and offset."""
        offset = len(self.data)
        self.data += content + bytes(-len(content) % 8)
        return len(content), offset

    def text(self, text: str) -> int:
        encoded = text.encode("utf-16-le")
        return self.located(mdmp.COUNT.pack(len(encoded)) + encoded + b"\0\0")[1]

    def add(self, stream: Stream, content: bytes) -> None:
        self._directory.append(mdmp.DIRECTORY_ROW.pack(stream, *self.located(content)))

    def add_list(self, stream: Stream, layout: Struct, rows: Sequence[tuple[int, ...]]) -> None:
        self.add(stream, b"".join([mdmp.COUNT.pack(len(rows)), *(layout.pack(*row) for row in rows)]))

    def add_table(self, stream: Stream, layout: Struct, rows: Sequence[tuple[int, ...]]) -> None:
        head = mdmp.TABLE_HEAD.pack(mdmp.TABLE_HEAD.size, layout.size, len(rows))
        self.add(stream, b"".join([head, *(layout.pack(*row) for row in rows)]))

    def finished(self, flags: int) -> bytes:
        head = mdmp.HEADER.pack(mdmp.MAGIC, mdmp.VERSION, len(self._directory), mdmp.HEADER.size, flags)
        head += b"".join(self._directory)
        return head + self.data[len(head) :]
