"""A Windows minidump as a Target, whether it has the process's whole memory or its stacks alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from dbgplugin.arch.windows import EXCEPTION_RECORD, WINDOWS_X86_64, parse_context, parse_exception
from dbgplugin.formats.files import File
from dbgplugin.formats.minidump import WITH_FULL_MEMORY, ListedModule, Minidump, Piece, Region, Stream
from dbgplugin.formats.structures import Load
from dbgplugin.model.errors import CorruptError, InputError, ReadError, TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import ImageBuild, MemoryRange, OsThread
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.slim_core import SlimCore

X86_64, WINDOWS = 9, 2
GET_FULL_DUMP = "-XX:+CreateCoredumpOnCrash, `procdump -ma` and Task Manager write one with full memory"
_OTHER_CPUS = {0: "32-bit x86", 5: "32-bit ARM", 10: "32-bit x86", 12: "ARM64", 0x8003: "ARM64"}
_OTHER_PLATFORMS = {0x8101: "macOS", 0x8102: "iOS", 0x8201: "Linux", 0x8203: "Android"}
_USE_THE_LOG = "give `jstack-walk explain` the hs_err log, or open the minidump in WinDbg"
_LET_IT_FINISH = "check the free disk space; the JVM also gives up after -XX:ErrorLogTimeout, unless that is 0"
_COMMITTED, _RESERVED = 0x1000, 0x2000
_PERMISSIONS = {2: "r--", 4: "rw-", 8: "rw-", 0x10: "--x", 0x20: "r-x", 0x40: "rwx", 0x80: "rwx"}  # by protection
_GUARD = 0x100
_ADDRESS_LIMIT = 1 << 64


class MinidumpCore(Core):
    """A minidump. `start_at` settles which of its contexts a thread is walked from."""

    _get_whole_core = "check the free disk space where it was written, or copy it again"

    def __init__(self, file: File, search: FileSearch) -> None:
        super().__init__(file, search)
        self.arch = WINDOWS_X86_64
        try:
            self.dump = dump = Minidump(file.read, file.size)
        except TargetError as error:
            raise self._unreadable(error) from error
        self.modules = list(_disjoint_modules(dump.modules()))
        self._check_system()
        self.pid, self.slim_note = dump.pid(), dump.slim_note()
        self.unloaded = [MemoryRange(one.start, one.start + one.size, one.path) for one in dump.unloaded_modules()]
        self._read_threads()
        pieces = list(dump.memory())
        if not dump.has(Stream.MEMORY64):  # the list may be lost, and the stacks still there
            pieces += (thread.stack for thread in self.listed.values() if thread.stack.offset)
        self._hold(_disjoint_loads(pieces))
        self._regions = [region for region in dump.regions() if region.state in (_COMMITTED, _RESERVED)]
        self.has_full_memory = bool(dump.flags & WITH_FULL_MEMORY)
        self.has_whole_map = dump.has(Stream.REGIONS) or (self.has_full_memory and dump.has(Stream.MEMORY64))
        self._check_size(max([dump.streams_end, *(one.offset + one.size for one in pieces)]), "streams")
        if self.has_full_memory and not pieces and not self.is_cut:
            self.is_cut = True
            self.warnings.append(f"the minidump lists no memory, so it was never finished; {_LET_IT_FINISH}")
        self.warnings += (f"the minidump's {part} is cut short or damaged" for part in dump.damage)
        if not self.modules:
            self.warnings.append("the minidump lists no libraries, so its frames have no names or callers")

    def _check_system(self) -> None:
        cpu, platform = self.dump.system() or (X86_64, WINDOWS)  # each context says whether it is x86-64's
        if platform != WINDOWS:
            name, step = _OTHER_PLATFORMS.get(platform), "open it in lldb, or with rust-minidump's minidump-stackwalk"
            raise InputError(f"{self.path} is a minidump from {name or 'another system'}, and not from Windows", step)
        if any((module.path or "").lower().endswith("\\wow64.dll") for module in self.modules):
            cpu = 0  # a 64-bit program wrote it
        if cpu != X86_64:
            name = _OTHER_CPUS.get(cpu, f"CPU number {cpu}")
            raise InputError(f"{self.path} is a minidump of a process on {name}, and only x86-64 is read", _USE_THE_LOG)

    def _read_threads(self) -> None:
        dump = self.dump
        names, infos, self.exception = dump.thread_names(), dump.thread_infos(), dump.exception()
        self.listed = {one.tid: one for one in dump.threads() if not (one.tid in infos and infos[one.tid].has_exited)}
        self._contexts: dict[int, Mapping[int, int]] = {}
        threads = {}
        for tid, thread in self.listed.items():
            self._contexts[tid] = parse_context(thread.context)
            # Wine marks no thread as the writer, but records no context for it.
            seconds, writes_dump, _ = infos.get(tid) or (None, not thread.context, False)
            threads[tid] = OsThread(tid, names.get(tid), cpu_seconds=seconds, writes_dump=writes_dump, teb=thread.teb)
        self.fault_context: Mapping[int, int] = {}
        if self.exception and (signal := parse_exception(self.exception.record)):
            tid, self.fault_context = self.exception.tid, parse_context(self.exception.context)
            place = self.fault_context or self._contexts.get(tid)
            raised_at = (place[self.arch.pc], place[self.arch.sp]) if place else None
            threads[tid] = threads.get(tid, OsThread(tid))._replace(signal=signal, raised_at=raised_at)
            self._contexts[tid] = self._contexts.get(tid) or self.fault_context
        self._threads = list(threads.values())

    @property
    def needs_log(self) -> bool:
        return self.is_cut or not self.has_full_memory

    @property
    def exception_record(self) -> bytes:
        """The exception's record, without the stale words that follow its parameters."""
        assert self.exception
        code, pc, count, *parameters = EXCEPTION_RECORD.unpack(self.exception.record)
        return EXCEPTION_RECORD.pack(code, pc, count, *(one if at < count else 0 for at, one in enumerate(parameters)))

    def start_at(self, tid: int, registers: Mapping[int, int]) -> None:
        self._contexts[tid] = registers

    def registers(self, tid: int) -> Mapping[int, int]:
        if not (registers := self._contexts.get(tid)):
            raise CorruptError(f"the minidump has no registers for thread {tid}")
        return registers

    def omission_in(self, addresses: range) -> ReadError | None:
        held = sum(extent.size for extent in self.extents(addresses.start, addresses.stop))
        if self.has_full_memory or held == addresses.stop - addresses.start:
            return None
        return ReadError.at(addresses.start, "the minidump has little more than the threads' stacks", GET_FULL_DUMP)

    def mappings(self) -> Sequence[MemoryRange]:
        return self._mappings

    @cached_property
    def _mappings(self) -> list[MemoryRange]:
        known = map(_mapping, sorted(self._regions)) if self._regions else _joined(self._loads, self.has_full_memory)
        return list(_with_modules(known, self.modules))


def _disjoint_modules(modules: Iterable[ListedModule]) -> Iterator[ListedModule]:
    end = 0
    for module in sorted(modules, key=lambda module: module.start):
        if end <= module.start < module.start + module.size <= _ADDRESS_LIMIT:
            end = module.start + module.size
            yield module


def _disjoint_loads(pieces: Iterable[Piece]) -> Iterator[Load]:
    end = 0
    for address, size, offset in sorted(pieces, key=lambda piece: (piece.address, -piece.size)):
        skipped = max(end - address, 0)
        if skipped < size <= _ADDRESS_LIMIT - address:
            end = address + size
            yield Load(address + skipped, size - skipped, offset + skipped, size - skipped, "")


def _mapping(region: Region) -> MemoryRange:
    is_open = region.state == _COMMITTED and not region.protection & _GUARD
    modes = _PERMISSIONS.get(region.protection & 0xFF, "---") if is_open else "---"
    return MemoryRange(region.start, min(region.start + region.size, _ADDRESS_LIMIT), None, 0, "x" in modes, modes)


def _joined(loads: Sequence[Load], are_regions: bool) -> Iterator[MemoryRange]:
    """Makes a map of the memory that is held, for a dump that has none. A full one has a range for each region."""
    ranges: list[MemoryRange] = []
    for load in loads:
        start = ranges.pop().start if ranges and not are_regions and ranges[-1].end == load.address else load.address
        ranges.append(MemoryRange(start, load.address + load.memory_size))
    return iter(ranges)


def _with_modules(ranges: Iterable[MemoryRange], modules: Sequence[ListedModule]) -> Iterator[MemoryRange]:
    """Cuts sorted ranges at the modules' ends, and names the parts within. A module's ranges cover the whole of it."""
    pending, at = list(ranges)[::-1], 0
    for module in (*modules, None):
        start, end = (module.start, module.start + module.size) if module else (_ADDRESS_LIMIT, _ADDRESS_LIMIT)
        while at < end:
            while pending and pending[-1].end <= at:
                pending.pop()
            following, limit = pending[-1].start if pending else end, start if at < start else end
            is_known = following <= at
            stop = min(pending[-1].end if is_known else following, limit)
            part = pending[-1]._replace(start=at, end=stop) if is_known else MemoryRange(at, stop)
            if module and at >= start:
                yield _of_module(part, module)
            elif is_known:
                yield part
            at = stop


def _of_module(part: MemoryRange, module: ListedModule) -> MemoryRange:
    offset = part.start - module.start
    build = ImageBuild(module.size, module.timestamp or None, module.checksum or None, module.codeview or None)
    path = module.path or f"image at {module.start:#x}"
    return part._replace(path=path, file_offset=offset, build=None if offset else build)


class SlimMinidump(SlimCore, MinidumpCore):
    def __init__(self, file: File, search: FileSearch) -> None:
        super().__init__(file, search)
        self.has_whole_map = self.note.has_whole_map

    @cached_property
    def _mappings(self) -> list[MemoryRange]:
        return list(_with_modules(self.note.mappings, self.modules))

    def mappings(self) -> Sequence[MemoryRange]:
        return self._mappings


def open_minidump(file: File, search: FileSearch) -> Core:
    """Opens a minidump, be it whole or slim."""
    core = MinidumpCore(file, search)
    return core if core.slim_note is None else SlimMinidump(file, search)
