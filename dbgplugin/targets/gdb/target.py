"""A process as gdb shows it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import gdb

from dbgplugin import arch as arches
from dbgplugin.arch.signals import signal_name
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import ReadError, TargetError
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.target import MemoryRange, OsThread, Signal, Target
from dbgplugin.targets.live.proc import DEBUGGER_SIGNALS, local_mappings

# Start, end, size, offset, the permissions in some versions, and the file.
_MAPPING = re.compile(r"^\s*(0x\w+)\s+(0x\w+)\s+0x\w+\s+(0x\w+|0)(?: +([r-][w-][x-][ps]))? *(.*?) *$", re.MULTILINE)
_SECTION = re.compile(r"^\s*(0x\w+) - (0x\w+) is (\S+)(?: in (.*))?$", re.MULTILINE)


def tid_of(thread: gdb.InferiorThread) -> int:
    pid, lwp, tid = thread.ptid
    return lwp or tid or pid


def connection_type(inferior: gdb.Inferior) -> str | None:
    """How gdb reaches a process: native, core, remote and so on; None before gdb 12, which doesn't say."""
    connection = getattr(inferior, "connection", None)
    return str(connection.type) if connection else None


def read_registers(arch: Arch, frame: gdb.Frame | gdb.PendingFrame) -> dict[int, int]:
    values, mask = {}, (1 << 8 * arch.word_size) - 1
    for number, name in arch.register_names.items():
        with suppress(gdb.error, ValueError):  # a stub or a core need not supply every register
            values[number] = int(frame.read_register(name)) & mask
    return values


def pending_signal() -> Signal | None:
    """The signal that stopped the selected thread, unless that was gdb's doing."""
    try:
        info = gdb.parse_and_eval("$_siginfo")
        name, code = signal_name(int(info["si_signo"])), int(info["si_code"])
        address = int(info["_sifields"]["_sigfault"]["si_addr"])
        sender = int(info["_sifields"]["_kill"]["si_pid"]) if code <= 0 else None
    except gdb.error:
        return None
    return None if name in DEBUGGER_SIGNALS else Signal(name, code, address if code > 0 else None, sender)


class GdbTarget(Target):
    """gdb's process as a Target. Reading a thread's registers selects it: the caller puts the selection back.

    Only `list_mappings` runs a command. gdb follows any command with those of the breakpoint that it has stopped at,
    and crashes if that happens inside an unwinder.
    """

    def __init__(self, inferior: gdb.Inferior) -> None:
        cpu = inferior.architecture().name()
        self.arch = arches.by_name(cpu)
        long = gdb.Value(0).type
        if (int(gdb.Value((1).to_bytes(long.sizeof, "little"), long)) == 1) != (self.arch.byte_order == "<"):
            raise arches.unsupported(f"{cpu} with the other byte order")
        self.pid: int = inferior.pid
        self._inferior = inferior
        self._local = connection_type(inferior) == "native"
        self._signals: Mapping[int, Signal] = {}
        self._threads: dict[int, gdb.InferiorThread] = {}
        self._described: list[OsThread] = []
        self._listed: list[MemoryRange] = []

    def stopped(self, signals: Mapping[int, Signal]) -> None:
        self._signals = signals
        self._threads, self._described = {}, []

    def list_mappings(self) -> None:
        if not (self._local and os.access(f"/proc/{self.pid}/maps", os.R_OK)):
            self._listed = sorted(_listed_mappings() or _loaded_files(), key=lambda mapping: mapping.start)

    def read(self, address: int, size: int) -> bytes:
        try:
            return bytes(self._inferior.read_memory(address, size))
        except (gdb.error, OverflowError):
            raise ReadError.at(address) from None

    def threads(self) -> Sequence[OsThread]:
        if not self._described:
            threads = self._by_tid().items()
            self._described = [OsThread(tid, _name(thread), self._signals.get(tid)) for tid, thread in threads]
        return self._described

    def select(self, tid: int) -> gdb.Frame:
        """Selects a thread, and gives its innermost frame."""
        thread = self._by_tid().get(tid)
        if thread is None or not thread.is_valid():
            raise TargetError(f"gdb has no thread {tid}")
        if thread.is_running():
            raise TargetError("the thread is running", "stop it with 'interrupt -a'")
        try:
            thread.switch()
            return gdb.newest_frame()
        except gdb.error as error:
            raise TargetError(f"gdb cannot read the thread's registers: {error}") from None

    def registers(self, tid: int) -> Mapping[int, int]:
        values = read_registers(self.arch, self.select(tid))
        if self.arch.pc not in values or self.arch.sp not in values:
            raise TargetError("gdb cannot read the thread's registers")
        return values

    def mappings(self) -> Sequence[MemoryRange]:
        return (self._local and local_mappings(self.pid)) or self._listed

    def _by_tid(self) -> dict[int, gdb.InferiorThread]:
        if not self._threads:
            threads = sorted(self._inferior.threads(), key=lambda thread: thread.num)
            self._threads = {tid_of(thread): thread for thread in threads}
        return self._threads


def _name(thread: gdb.InferiorThread) -> str | None:
    try:
        return thread.name
    except UnicodeDecodeError as error:  # Linux cuts a name at 15 bytes, even within a character
        return error.object.decode(errors="replace")


def output_of(command: str) -> str:
    """Runs a gdb command and gives its output, which is empty if it fails.

    Under an IDE, gdb 18 gives MI's records; elsewhere a change of interpreter upsets scripts.
    """
    try:
        is_plain = gdb.execute("echo plain", to_string=True) == "plain"
        return gdb.execute(command if is_plain else f'interpreter-exec console "{command}"', to_string=True)
    except gdb.error:
        return ""


def _listed_mappings() -> list[MemoryRange]:
    return [
        MemoryRange(int(start, 16), int(end, 16), path or None, int(offset, 16), "x" in modes if modes else None)
        for start, end, offset, modes, path in _MAPPING.findall(output_of("info proc mappings"))
    ]


def _loaded_files() -> Iterator[MemoryRange]:
    """Yields a range for each file, for a stub without /proc. A file's first section is in its header's page."""
    spans: dict[str, tuple[int, int]] = {}
    program = gdb.selected_inferior().progspace.filename or ""
    for first, last, section, path in _SECTION.findall(output_of("info target")):
        if not section.startswith(("load", ".tbss")):
            start, end = int(first, 16), int(last, 16)
            path = "[vdso]" if path.startswith("system-supplied") else path or program
            low, high = spans.get(path, (start, end))
            spans[path] = min(low, start), max(high, end)
    for path, (start, end) in spans.items():
        yield MemoryRange(start - start % PAGE_SIZE, end + -end % PAGE_SIZE, path.removeprefix("target:"), 0, True)
