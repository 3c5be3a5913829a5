"""What cores of every format share: memory in segments, some of which may be left out or cut off."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from dbgplugin.formats.files import File
from dbgplugin.formats.structures import Load
from dbgplugin.model.errors import CutOffError, InputError, ReadError, TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.target import MemoryRange, OsThread, Target


class Extent(NamedTuple):
    """Memory that lies in a core's file, in one piece."""

    address: int
    size: int
    offset: int


class Core(Target):
    """A core file as a Target."""

    slim_note: bytes | None = None
    _threads: Sequence[OsThread]
    _get_whole_core = "check `ulimit -c`, the free disk space and systemd-coredump's size limits, or copy it again"

    def __init__(self, file: File, search: FileSearch) -> None:
        self.file = file
        self.path = file.path  # of the plain core, for a debugger to open
        self.search = search
        self.warnings: list[str] = []
        self.is_cut = False

    @property
    def needs_log(self) -> bool:
        """Whether it may lack what the JVM's crash log has."""
        return self.is_cut

    def threads(self) -> Sequence[OsThread]:
        return self._threads

    def read(self, address: int, size: int) -> bytes:
        data = self._read_in_segment(address, size)
        if len(data) == size:
            return data
        pieces, done = [data], len(data)
        while done < size:
            pieces.append(self._read_in_segment(address + done, size - done))
            done += len(pieces[-1])
        return b"".join(pieces)

    def extents(self, start: int, end: int) -> Iterator[Extent]:
        """Yields what the file holds between two addresses, in order."""
        for index in range(max(bisect_right(self._starts, start) - 1, 0), bisect_right(self._starts, end)):
            load = self._loads[index]
            held = min(load.file_size, load.memory_size, self.file.size - load.offset)
            low, high = max(start, load.address), min(end, load.address + held)
            if low < high:
                yield Extent(low, high - low, load.offset + low - load.address)

    def cut_off(self) -> Iterator[tuple[int, int]]:
        """Yields the start and end of each piece of memory that lies past the end of the file."""
        for load in self._loads:
            size, held = min(load.file_size, load.memory_size), max(self.file.size - load.offset, 0)
            if held < size:
                yield load.address + held, load.address + size

    def omission_in(self, addresses: range) -> ReadError | None:
        """Says why some of this memory is left out, and what helps, where the format tells."""
        return None

    def _read_in_segment(self, address: int, size: int) -> bytes:
        index = bisect_right(self._starts, address) - 1
        if index < 0 or (held := self._held_ends[index] - address) <= 0:
            why = "the core leaves it out" if self._load_at(address) else ""
            raise self.omission_in(range(address, address + 1)) or ReadError.at(address, why)
        offset, size = address + self._shifts[index], size if size < held else held
        try:
            return self.file.read(offset, size)
        except ReadError as error:
            is_cut = offset + size > self.file.size
            raise CutOffError.at(address, "the core is truncated" if is_cut else error.cause) from error

    def _hold(self, loads: Iterable[Load]) -> None:
        self._loads = sorted(load for load in loads if load.memory_size)
        self._starts = [load.address for load in self._loads]
        self._shifts = [load.offset - load.address for load in self._loads]
        self._held_ends = [load.address + min(load.file_size, load.memory_size) for load in self._loads]

    def _load_at(self, address: int) -> Load | None:
        index = bisect_right(self._starts, address) - 1
        if index >= 0 and address - self._starts[index] < self._loads[index].memory_size:
            return self._loads[index]
        return None

    def _outside(self, files: Sequence[MemoryRange]) -> Iterator[tuple[int, int, Load]]:
        """The start and end of each part of a segment that none of these sorted mappings covers."""
        index = 0
        for load in self._loads:
            start, end = load.address, load.address + load.memory_size
            while index < len(files) and files[index].start < end:
                if start < files[index].start:
                    yield start, files[index].start, load
                start = max(start, files[index].end)
                if start > end:
                    break
                index += 1
            if start < end:
                yield start, end, load

    def _unreadable(self, error: TargetError) -> InputError:
        cause = "is truncated within its headers" if isinstance(error, ReadError) else f"is damaged: {error}"
        return InputError(f"{self.file.path} {cause}", self._get_whole_core)

    def _check_size(self, whole: int, where_threads_are: str) -> None:
        missing, path = whole - self.file.size, self.file.path
        self.is_cut = missing > 0
        truncation = f"truncated: {missing:,} of its {whole:,} bytes ({100 * missing / max(whole, 1):.1f}%) are missing"
        if not self._threads and self.is_cut:
            raise InputError(f"{path} is {truncation}, every thread's registers among them", self._get_whole_core)
        if not self._threads:
            raise InputError(f"{path} is damaged: its {where_threads_are} describe no thread", "take another core")
        if self.is_cut:
            self.warnings.append(f"the core is {truncation}; {self._get_whole_core}")
