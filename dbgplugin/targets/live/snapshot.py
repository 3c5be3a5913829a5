"""One moment of a running process, as a Target. It knows when it was asked for more than it copied at that moment."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from struct import Struct

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import CutOffError, ReadError, TargetError, attempt
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.target import MemoryRange, OsThread, Target
from dbgplugin.targets.live.pages import Pages, pages_between, read_page
from dbgplugin.targets.live.proc import parse_maps
from dbgplugin.targets.live.ptrace import Pause
from dbgplugin.targets.live.tasks import BlockedCall

NOT_COPIED = "it was not copied during the pause"
RED_ZONE = 288  # the largest of any ABI
_LARGEST_STACK = 1 << 20  # what is copied at once of a thread that was not stopped


def registers_in_call(arch: Arch, read: Callable[[int, int], bytes], call: BlockedCall) -> dict[int, int]:
    """Gives the few registers that are known of a thread that was not stopped."""
    assert arch.system_call
    values = {**dict(zip(arch.system_call.arguments, call.arguments)), arch.sp: call.sp, arch.pc: call.pc}
    if sets := arch.instruction_sets:  # the instruction that made the call shows whether this is Thumb code
        short = min(arch.system_call.instructions, key=len)
        if attempt(lambda: read(call.pc - len(short), len(short))) == short:
            values[sets.status] = sets.flag
    return values


class Snapshot(Target):
    """Copies whatever it is asked for while its pause lasts. Afterwards, a page that it lacks is one of three:

    - not mapped at that moment, and so an error, as in a core;
    - a library's code or constants, which cannot have changed, and so read late;
    - missed. It is read late too, so that a walk can go on and show what else it needs, but that walk is then only a
      dry run. Once the snapshot is sealed, such a page is an error.
    """

    def __init__(self, arch: Arch, pid: int, memory: int, maps: bytes, pages: Pages, pause: Pause | None) -> None:
        """Takes the pages copied so far, and the descriptor of /proc/PID/mem.

        With no pause it is of no one moment, and only for a dry run.
        """
        self.arch = arch
        self.pid: int = pid
        self.pages = pages
        self.described: list[OsThread] = []
        self.register_sets = pause.registers if pause else {}
        self.blocked: dict[int, BlockedCall] = {}  # threads that were not stopped
        self.is_exact = True  # no thread ran while it was copied
        self.warnings: list[str] = []
        self.used: set[int] = set()  # pages
        self.missed: set[int] = set()
        self.is_sealed = False
        self._reach = 0
        self._memory = memory
        self._maps = maps
        self._pause = pause
        self._more: dict[int, bytes] = {}  # empty for a page that could not be read
        self._read_late: set[MemoryRange] = set()
        self._refused: set[int] = set()  # missed before it was sealed
        assert arch.prstatus
        self._numbers = arch.prstatus.numbers
        self._layout = Struct(f"{arch.byte_order}{len(self._numbers)}{'Q' if arch.word_size == 8 else 'I'}")
        self._sp_at, self._pc_at = self._numbers.index(arch.sp), self._numbers.index(arch.pc)

    @property
    def is_paused(self) -> bool:
        return self._pause is not None and self._pause.is_holding

    def blank(self, pause: Pause | None = None) -> Snapshot:
        """Gives one with these threads and mappings, and no page yet. With no pause it keeps the registers too."""
        other = Snapshot(self.arch, self.pid, self._memory, self._maps, Pages(set()), pause)
        other.described = self.described
        if pause is None:
            other.register_sets, other.blocked = self.register_sets, self.blocked
        return other

    def allow(self, seconds: float) -> None:
        """Ends the pause this long from now, at the latest."""
        if self._pause:
            self._pause.allow(seconds)

    @contextmanager
    def reaching(self, size: int) -> Iterator[None]:
        """Copies this many bytes as well, on each side of a page that turns out to be needed."""
        self._reach = size
        try:
            yield
        finally:
            self._reach = 0

    def threads(self) -> Sequence[OsThread]:
        return self.described

    def registers(self, tid: int) -> Mapping[int, int]:
        if tid in self.register_sets:
            values = zip(self._numbers, self._layout.unpack_from(self.register_sets[tid]))
            return {number: value for number, value in values if number is not None}
        if call := self.blocked.get(tid):
            return registers_in_call(self.arch, self.read, call)
        raise TargetError("the thread was running, and was not stopped")

    def place(self, tid: int) -> tuple[int, int] | None:
        """Gives a thread's sp and pc."""
        if tid not in self.register_sets:
            call = self.blocked.get(tid)
            return (call.sp, call.pc) if call else None
        values = self._layout.unpack_from(self.register_sets[tid])
        return values[self._sp_at], values[self._pc_at]

    def mappings(self) -> Sequence[MemoryRange]:
        return self._table

    def read(self, address: int, size: int) -> bytes:
        offset = address % PAGE_SIZE
        if offset + size <= PAGE_SIZE:
            return self._page(address - offset, address)[offset : offset + size]
        pages = [self._page(page, max(page, address)) for page in pages_between(address, address + size)]
        return b"".join(pages)[offset : offset + size]

    def read_copied(self, address: int, size: int) -> bytes:
        """Reads as `read` does, but a page that the pause did not copy is an error, and does not count as missed."""
        for page in pages_between(address, address + size) if self._pause else ():
            if not self.pages.has(page) and page not in self._more and self.can_change(page):
                raise CutOffError.at(address, NOT_COPIED)
        return self.read(address, size)

    def held(self, start: int, end: int) -> bytes:
        """Gives as much of this range as it has, without reading more."""
        pieces = []
        for page in pages_between(start, end):
            if not (data := self.pages.get(page) or self._more.get(page)):
                break
            pieces.append(data)
        return b"".join(pieces)[start % PAGE_SIZE :][: max(end - start, 0)]

    def copy(self, page: int) -> bool:
        """Adds a page while the pause lasts. False if it has the page already, or cannot have it."""
        if self.pages.has(page) or page in self._more or not self.is_paused:
            return False
        data = read_page(self._memory, page)
        if self.is_paused:
            self._more[page] = data
        return bool(self._more.get(page))

    def overwrite(self, address: int, data: bytes) -> None:
        """Puts in bytes that were copied on their own during the pause. Their neighbours stay as they are."""
        for page in pages_between(address, address + len(data)):
            start = max(page, address)
            piece = data[start - address : page + PAGE_SIZE - address]
            if self.pages.has(page):
                self.pages.overwrite(start, piece)
            elif len(piece) == PAGE_SIZE:
                self._more[page] = piece
            elif self.copy(page) or self._more.get(page):
                old = self._more[page]
                self._more[page] = old[: start - page] + piece + old[start - page + len(piece) :]

    def stack_above(self, sp: int, size: int = _LARGEST_STACK) -> range:
        """Gives the addresses that a thread with this sp is using, up to a size."""
        mapping = self.mapping_at(sp)
        return range(max(sp - RED_ZONE, mapping.start), min(sp + size, mapping.end)) if mapping else range(0)

    def pages_added(self) -> set[int]:
        """Gives the pages that it has read one by one."""
        return set(self._more)

    def mapping_at(self, address: int) -> MemoryRange | None:
        ranges = self._table
        index = bisect_right(self._starts, address) - 1
        return ranges[index] if index >= 0 and address < ranges[index].end else None

    def can_change(self, page: int) -> bool:
        mapping = self._readable_at(page)
        if mapping is None:
            return False
        return "w" in (mapping.permissions or "") or not (mapping.path or "").startswith(("/", "[vdso]"))

    def check_late_reads(self, maps: bytes) -> None:
        """Counts a library that was read late as missed if it is gone. A process that died has no `maps`."""
        if maps and maps != self._maps:
            for gone in self._read_late.difference(parse_maps(maps)):
                self.missed.update(page for page in self._more if gone.start <= page < gone.end)

    def seal(self) -> None:
        self.is_sealed = True
        for page in self.missed:
            self._more.pop(page, None)
        self._refused |= self.missed
        self.missed = set()

    def _page(self, page: int, address: int) -> bytes:
        self.used.add(page)
        if data := self.pages.get(page):
            return data
        if self.is_sealed and page in self.missed and page not in self._more:
            raise CutOffError.at(address, NOT_COPIED)
        if page not in self._more and self._reach and self.can_change(page):
            self._copy_around(page)
        self.copy(page)
        if page not in self._more:
            self._more[page] = self._late(page, address)
        if data := self._more[page]:
            return data
        # What the process could read may differ from its file, which must then not stand in.
        raise (CutOffError if self._readable_at(page) else ReadError).at(address)

    def _copy_around(self, page: int) -> None:
        """Copies a page's neighbours. If it is too late for this pause, the next one does."""
        mapping = self.mapping_at(page)
        assert mapping
        for near in range(max(page - self._reach, mapping.start), min(page + self._reach, mapping.end), PAGE_SIZE):
            self.used.add(near)
            self.copy(near)

    def _readable_at(self, page: int) -> MemoryRange | None:
        mapping = self.mapping_at(page)
        return mapping if mapping and mapping.permissions != "---" else None

    def _late(self, page: int, address: int) -> bytes:
        mapping = self._readable_at(page)
        if mapping is None:
            return b""
        if self.can_change(page) or page in self._refused:
            self.missed.add(page)
            if self.is_sealed:
                raise CutOffError.at(address, NOT_COPIED)
        else:
            self._read_late.add(mapping)
        return read_page(self._memory, page)

    @cached_property
    def _table(self) -> list[MemoryRange]:
        return parse_maps(self._maps)

    @cached_property
    def _starts(self) -> list[int]:
        return [mapping.start for mapping in self._table]
