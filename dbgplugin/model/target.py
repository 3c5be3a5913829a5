"""A stopped process, as a core or a debugger shows it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from dbgplugin.model.debug_info import DebugInfo, KeptFacts
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.records import NamedTuple

FAULTS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")
FAULT_SIGNALS = frozenset({*FAULTS, "SIGTRAP"})  # those that come with an address
# Linux's codes for a signal from kill, from sigqueue, from raise, and from the kernel with no address to give.
SI_USER, SI_QUEUE, SI_TKILL, SI_KERNEL = 0, -1, -6, 128
SEGV_MAPERR, SEGV_ACCERR = 1, 2


class Signal(NamedTuple):
    name: str  # such as SIGSEGV; numbers differ between systems
    code: int | None = None  # si_code
    address: int | None = None  # only for a fault; None when the signal was sent
    sender: int | None = None  # only for one that was sent: the process's id, or 0 for one outside its namespace
    parameters: tuple[int, ...] = ()  # of an exception of Windows


class OsThread(NamedTuple):
    tid: int
    name: str | None = None
    signal: Signal | None = None  # only on the thread that a signal stopped or killed
    was_killed: bool = False  # by that signal, as opposed to stopped at it by a debugger
    cpu_seconds: float | None = None  # user and system time, where the source records it
    inner_tid: int | None = None  # its id in the process's own PID namespace, where that is not `tid`'s
    raised_at: tuple[int, int] | None = None  # the pc and sp of its exception, which a minidump records apart
    writes_dump: bool = False  # of its own process
    teb: int | None = None  # the address of Windows' own record of it


class ImageBuild(NamedTuple):
    """What is known of the build of a loaded DLL, as from a minidump's list of modules."""

    size: int
    timestamp: int | None = None
    checksum: int | None = None
    codeview: bytes | None = None  # the record that names its PDB
    file: str | None = None  # on this machine, if one has been found already


class MemoryRange(NamedTuple):
    start: int
    end: int
    path: str | None = None  # as the system recorded it, "[vdso]" and " (deleted)" included
    file_offset: int = 0
    executable: bool | None = None  # None where the source doesn't say
    permissions: str | None = None  # such as r-x; None likewise
    build: ImageBuild | None = None  # on a DLL's first range


class Target(ABC):
    """A stopped process. The defaults are for a source that knows no more than these four methods give."""

    arch: Arch
    pid: int | None = None
    debug_info: DebugInfo | None = None
    kept_facts: KeptFacts | None = None
    has_whole_map = True  # then an address that no mapping has was unmapped; a minidump may have no map
    unloaded: Sequence[MemoryRange] = ()  # libraries that the system remembers

    @abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Reads every byte asked for, or raises a ReadError; never zeros in place of what is missing."""

    @abstractmethod
    def threads(self) -> Sequence[OsThread]: ...

    @abstractmethod
    def registers(self, tid: int) -> Mapping[int, int]:
        """The known general registers by DWARF number, pc and sp among them, or a TargetError."""

    @abstractmethod
    def mappings(self) -> Sequence[MemoryRange]:
        """Lists the mappings by address: mapped files always, and anonymous ranges where the source knows them."""
