"""What `memory` reports. The rules of model/report.py hold here too. Sizes are in bytes."""

from typing import Optional

from dbgplugin.model.kinds import Source, Word
from dbgplugin.model.records import dataclass, field

_ALWAYS = {"always": lambda record: True}


class PartKind(Word):
    JAVA_HEAP = "java-heap"
    DIRECT_BUFFERS = "direct-buffers"
    MAPPED_BUFFERS = "mapped-buffers"
    METASPACE = "metaspace"
    CODE = "code"
    THREAD_STACKS = "thread-stacks"
    MALLOC = "malloc"
    OTHER = "other"


class RootKind(Word):
    STATIC = "static"
    LOCAL = "local"
    THREAD_LOCAL = "thread-local"
    THREAD = "thread"
    CLASS_LOADER = "class-loader"
    JNI_GLOBAL = "jni-global"
    JVM = "jvm"
    FINALIZER = "finalizer"
    SOFT = "soft"
    SHARED = "shared"


@dataclass(frozen=True)
class MemoryPart:
    kind: PartKind
    bytes: int  # in use, or where that is not known, present
    limit: Optional[int] = field(default=None, metadata=_ALWAYS)
    reserved: Optional[int] = None
    committed: Optional[int] = None
    present: Optional[int] = None  # resident in a live JVM; in a core, the pages that are not all zeros
    count: Optional[int] = None  # of buffers, threads or blocks
    estimate: bool = False
    cut_off: Optional[int] = None  # of what is committed, what a cut core has lost


@dataclass(frozen=True)
class Tracked:
    """A category of the JVM's native memory tracking."""

    name: str
    reserved: int
    committed: int
    malloc: int


@dataclass(frozen=True)
class Root:
    kind: RootKind
    name: str
    thread: Optional[str] = None
    frame: Optional[str] = None  # as Class.method
    variable: Optional[str] = None


@dataclass(frozen=True)
class Holder:
    bytes: int  # what would be freed without it
    root: Root
    path: tuple[str, ...]  # the fields from the root to where the objects gather
    mostly: str  # a class
    count: int  # of that class's objects
    also: tuple[Root, ...] = ()  # others that refer to it
    alike: int = 1  # how many such roots it stands for, as the threads of one pool
    guess: bool = False  # from a cut core, which has lost some roots


@dataclass(frozen=True)
class ClassTotal:
    name: str
    count: int
    bytes: int


@dataclass(frozen=True)
class Heap:
    objects: int
    bytes: int
    classes: tuple[ClassTotal, ...]
    holders: tuple[Holder, ...]
    soft_bytes: int = 0  # reachable only through soft references
    broken_references: int = 0  # that lead outside the core, or to no object
    partial: bool = False  # some roots are lost, so more may be alive
    unreached: tuple[ClassTotal, ...] = ()  # then, what no root that is left leads to; garbage too


@dataclass(frozen=True)
class DeadObjects:
    """Unreachable objects of one class whose finalizer or cleaner has yet to run."""

    name: str
    count: int
    has_finalizer: bool
    native_bytes: Optional[int] = None  # exact for buffers, an estimate for zlib's streams


@dataclass(frozen=True)
class ThreadFamily:
    name: str  # with * for each number
    count: int
    stack_bytes: int  # reserved


@dataclass(frozen=True)
class LoaderFamily:
    """The class loaders of one class."""

    name: str
    count: int
    classes: int
    bytes: int  # of metaspace, an estimate


@dataclass(frozen=True)
class BlockSize:
    """malloc's blocks of one size."""

    size: int
    count: int
    bytes: int


@dataclass(frozen=True)
class MemoryReport:
    parts: tuple[MemoryPart, ...]
    heap: Optional[Heap] = field(default=None, metadata=_ALWAYS)
    warnings: tuple[str, ...] = field(default=(), metadata=_ALWAYS)
    source: Optional[Source] = None
    pid: Optional[int] = None
    tracked: tuple[Tracked, ...] = ()
    buffer_holders: tuple[Holder, ...] = ()  # their bytes are those of direct buffers
    mapping_holders: tuple[Holder, ...] = ()  # of mapped buffers
    loader_holders: tuple[Holder, ...] = ()  # of metaspace
    dead: tuple[DeadObjects, ...] = ()
    thread_families: tuple[ThreadFamily, ...] = ()
    loaders: tuple[LoaderFamily, ...] = ()
    malloc_sizes: tuple[BlockSize, ...] = ()

    def part(self, kind: PartKind) -> Optional[MemoryPart]:
        return next((part for part in self.parts if part.kind is kind), None)
