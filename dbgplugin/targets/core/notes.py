"""What a Linux core's notes say: threads, their registers, the fatal signal and the mapped files."""

from __future__ import annotations

from collections.abc import Iterable

from dbgplugin.arch.signals import parse_siginfo, raising_pc, signal_name
from dbgplugin.formats.elf.headers import Note
from dbgplugin.model import host
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.memory import Memory
from dbgplugin.model.target import MemoryRange, OsThread, Signal

NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_SIGINFO, NT_FILE = 1, 3, 6, 0x53494749, 0x46494C45
AT_SYSINFO_EHDR = 33
SIGNATURE_NOTE = b"LINUX", 0x406  # NT_ARM_PAC_MASK
SLIM_NOTE = b"jstack-walk", 1  # owner and type
# Each byte of one, in a live JVM's slim core. A status that has such registers also ends with a word of it.
UNKNOWN_REGISTER = b"\xa5"
_MICROSECONDS = 1_000_000
_ONLY_PAUSES = ("SIGSTOP", "SIGTSTP", "SIGINT", "SIGTRAP")


class CoreNotes:
    """The parsed notes of a core. A damaged note costs only what it held."""

    def __init__(self, arch: Arch, notes: Iterable[Note]) -> None:
        assert arch.prstatus is not None
        self._arch = arch
        self._layout = Memory(arch, lambda address, size: b"").layout
        self._status = self._layout("12xH2xPPi")
        self._numbers = [number for number in arch.prstatus.numbers if number is not None]
        slots = (f"{arch.word_size}x" if number is None else "P" for number in arch.prstatus.numbers)
        self._registers = self._layout(f"{arch.prstatus.offset}x{''.join(slots)}")
        self.statuses: dict[int, bytes] = {}  # each thread's NT_PRSTATUS, in the core's order
        self.pid: int | None = None
        self._first_threads_name: str | None = None  # a core names no other
        self.auxv: dict[int, int] = {}
        self.files: list[MemoryRange] = []
        self.others: dict[tuple[bytes, int], bytes] = {}  # the first of each other kind, by owner and type
        self._signals: dict[int, Signal] = {}
        tid = None
        for owner, kind, data in notes:
            if owner != b"CORE" or kind not in (NT_PRSTATUS, NT_SIGINFO):
                self.others.setdefault((owner, kind), data)
            elif kind == NT_PRSTATUS:
                tid = self._add_thread(data)
            elif tid is not None and (signal := parse_siginfo(arch, data)):
                self._signals[tid] = signal
        self._read_process()

    def _add_thread(self, data: bytes) -> int | None:
        if len(data) < self._registers.size:
            return None
        number, _, _, tid = self._status.unpack_from(data)
        if number and not self.statuses:  # every thread repeats the signal, but it was the first that took it
            self._signals[tid] = Signal(signal_name(number, self._arch))
        self.statuses.setdefault(tid, data)
        return int(tid)

    def _read_process(self) -> None:
        info, fields = self.others.get((b"CORE", NT_PRPSINFO), b""), self._layout("i12x16s80x")
        if len(info) >= fields.size:  # counted from the end, since user ids before them have 16 bits on some CPUs
            self.pid, name = fields.unpack(info[-fields.size :])
            self._first_threads_name = name.partition(b"\0")[0].decode(errors="replace") or None
        auxv, pair = self.others.get((b"CORE", NT_AUXV), b""), self._layout("PP")
        self.auxv = dict(pair.iter_unpack(auxv[: len(auxv) - len(auxv) % pair.size]))
        self.files = self._parse_files(self.others.get((b"CORE", NT_FILE), b""))

    def _parse_files(self, data: bytes) -> list[MemoryRange]:
        head, row = self._layout("PP"), self._layout("PPP")
        if len(data) < head.size:
            return []
        count, page_size = head.unpack_from(data)
        names_at = head.size + count * row.size
        if names_at > len(data):
            return []
        rows = zip(row.iter_unpack(data[head.size : names_at]), data[names_at:].split(b"\0"))
        return sorted(
            MemoryRange(start, end, host.decode_path(path), pages * page_size)
            for (start, end, pages), path in rows
            if start < end and path
        )

    def code_pointer_mask(self) -> int:
        """The bits of a return address that are no signature, which depend on how many the kernel uses."""
        signature = int.from_bytes(self.others.get(SIGNATURE_NOTE, b"")[8:16], "little")
        lowest = signature & -signature
        return lowest - 1 if lowest >= 1 << 36 else self._arch.code_pointer_mask

    def threads(self) -> list[OsThread]:
        times = self._cpu_seconds()
        threads = [
            OsThread(tid, self._first_threads_name if tid == self.pid else None, cpu_seconds=times.get(tid))
            for tid in self.statuses
        ]
        # gcore records each thread's last stop, which for all but the first is the debugger's own doing.
        signal = self._signals.get(threads[0].tid) if threads else None
        if signal and not (signal.name in _ONLY_PAUSES and self.is_from_debugger()):
            threads[0] = threads[0]._replace(signal=signal, was_killed=not self.is_from_debugger())
        return threads

    def _cpu_seconds(self) -> dict[int, float]:
        """The CPU time of each thread.

        Only the kernel fills them in. For the first thread it gives the whole process's, ended threads included.
        """
        layout, times = self._layout("16xPP16xPPPP"), {}
        for tid, status in self.statuses.items():
            _, _, user, user_micros, system, system_micros = layout.unpack_from(status)
            if user_micros < _MICROSECONDS and system_micros < _MICROSECONDS:
                times[tid] = round(user + system + (user_micros + system_micros) / _MICROSECONDS, 6)
        is_recorded = self.pid in self.statuses and any(times.values())
        return {tid: seconds for tid, seconds in times.items() if is_recorded and tid != self.pid}

    def is_from_debugger(self) -> bool:
        return any(owner == b"GDB" for owner, _ in self.others) or len(self._signals) > 1

    def registers(self, tid: int) -> dict[int, int]:
        if tid not in self.statuses:
            raise CorruptError(f"the core has no registers for thread {tid}")
        known, pc = dict(zip(self._numbers, self._registers.unpack_from(self.statuses[tid]))), self._arch.pc
        if self.statuses[tid].endswith(filler := UNKNOWN_REGISTER * self._arch.word_size):
            unknown = int.from_bytes(filler, "little")
            known = {number: value for number, value in known.items() if value != unknown or number == pc}
        if tid in self._signals:
            known[pc] = raising_pc(self._arch, self._signals[tid], known[pc])
        return known
