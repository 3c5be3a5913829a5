"""What `print` and `locals` find. A field's name is its JSON key, and one that has its default is left out."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.model.kinds import Word
from dbgplugin.model.records import NamedTuple, dataclass, field
from dbgplugin.model.report import Frame, LocalValue, Pointee

MAX_DEPTH = 100
MAX_LENGTH = 1_000_000


class ValueKind(Word):
    NULL = "null"
    PRIMITIVE = "primitive"
    STRING = "string"
    BOX = "box"
    ENUM = "enum"
    CLASS = "class"
    ARRAY = "array"
    LIST = "list"
    SET = "set"
    MAP = "map"
    THROWABLE = "throwable"
    OBJECT = "object"
    UNKNOWN = "unknown"


class Omitted(Word):
    """Why some or all of a value's contents are left out."""

    CYCLE = "cycle"
    DEPTH = "depth"
    LENGTH = "length"


class MeaningKind(Word):
    NULL = "null"
    LOCAL = "local"
    GLOBAL = "global"
    WEAK = "weak"
    OOP = "oop"
    COMPRESSED_OOP = "compressed-oop"
    METHOD_ID = "jmethodID"
    FIELD_ID = "jfieldID"
    ENVIRONMENT = "JNIEnv"
    VARIABLE = "variable"
    INVALID = "invalid"


class Limits(NamedTuple):
    depth: int  # objects within objects
    length: int  # elements of one array or collection, and frames of one throwable
    raw: bool = False  # collections and throwables by their fields

    @property
    def characters(self) -> int:
        return 20 * self.length

    @property
    def values(self) -> int:
        """The limit on values in all, since the other two limits multiply."""
        return 10 * self.depth * self.length


WHOLE = Limits(depth=4, length=100)
BRIEF = Limits(depth=2, length=16)
SUMMARY = Limits(depth=2, length=10)


@dataclass
class Buffer:
    """The state of a java.nio buffer, in its elements, and its bytes from the position on."""

    position: int
    limit: int
    capacity: int
    address: int | None = None  # of a direct buffer's first element
    bytes: str | None = None  # in hexadecimal
    remaining: int | None = None  # bytes up to the limit, however many of them are here
    problem: str | None = None


@dataclass
class PointedAt:
    """What is at the address that a `long` holds."""

    address: int
    pointee: Pointee
    bytes: str | None = None  # the first few, in hexadecimal
    cpp_class: str | None = None  # whose vtable its first word points into


@dataclass
class JavaValue:
    kind: ValueKind
    type: str | None = None  # as Java source spells it
    address: int | None = None
    value: LocalValue = None  # also an enum constant's name, the name that a Class has, and a throwable's message
    length: int | None = None  # of the whole, however much of it is here
    elements: list[JavaValue] | None = None
    entries: list[tuple[JavaValue, JavaValue]] | None = None
    fields: dict[str, JavaValue] | None = None
    stack: list[Frame] | None = None
    cause: JavaValue | None = None
    suppressed: list[JavaValue] | None = None
    omitted: Omitted | None = None
    problem: str | None = None
    buffer: Buffer | None = None
    points_at: PointedAt | None = None

    def parts(self) -> Iterator[JavaValue]:
        """Yields the values that lie directly within it."""
        yield from (*(self.elements or ()), *(self.fields or {}).values(), *(self.suppressed or ()))
        yield from (part for entry in self.entries or () for part in entry)
        yield from filter(None, [self.cause])


@dataclass
class Member:
    """A method or a field."""

    class_name: str
    name: str
    signature: str
    static: bool


@dataclass
class Meaning:
    """What a word of C code's stands for."""

    address: int
    kind: MeaningKind
    problem: str | None = None  # deleted, cleared, stale, wild or unreadable; then there is no object
    detail: str | None = None  # the same in words
    thread: str | None = None
    tid: int | None = None
    object: JavaValue | None = None  # also a static field's value
    member: Member | None = None
    offset: int | None = None  # of an instance field, whose id holds nothing else
    candidates: list[Member] | None = None  # a guess at that field
    pending_exception: JavaValue | None = None  # of a JNIEnv's thread
    warnings: list[str] = field(default_factory=list)
    name: str | None = None  # the path of a Java variable
