"""The tables in which HotSpot describes its own C++ types. They live as long as the process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from dbgplugin.model.errors import CorruptError, MissingFieldError
from dbgplugin.model.memory import Memory

MAX_TABLE_ENTRIES = 20_000
MAX_TYPE_DEPTH = 16
_JAVA_INTEGERS = ("jbyte", "jshort", "jint", "jlong")  # signed, though the tables don't call them integers
_UNSUPPORTED = "this JDK lays it out in a way that jstack-walk does not know; please report the JDK's version"


class _Entry(NamedTuple):
    type_name_at: int  # of the field's C type, which is read only when it is needed
    is_static: bool
    place: int  # an offset, or the address of a static field


class _Type(NamedTuple):
    parent: str | None
    size: int
    is_integer: bool
    is_unsigned: bool


class Field:
    """An integer or pointer field, read with the width and sign that this JVM gave it."""

    __slots__ = ("_layout", "_memory", "offset", "size")

    def __init__(self, memory: Memory, offset: int, code: str) -> None:
        self._memory = memory
        self._layout = memory.layout(code)
        self.offset = offset
        self.size = self._layout.size

    def __call__(self, base: int = 0) -> int:
        """The value in the structure at `base`; a static field needs no base."""
        value: int = self._layout.unpack(self._memory.read(base + self.offset, self.size))[0]
        return value


class VmStructs:
    """Fields are named "Type::_field" and are also found in the type's ancestors.

    Where a method takes several names they are aliases, and the first that this JVM has wins.
    """

    def __init__(self, memory: Memory, address_of: Callable[[str], int | None]) -> None:
        self.memory = memory
        self._address_of = address_of
        self._strings: dict[int, str] = {}
        self._readers: dict[tuple[str, ...], Field] = {}
        self._entries = {
            f"{self._text(owner)}::{self._text(name)}": _Entry(c_type, bool(static), address if static else offset)
            for owner, name, c_type, static, offset, address in self._rows(
                "Struct", TypeName="P", FieldName="P", TypeString="P", IsStatic="i", Offset="Q", Address="P"
            )
        }
        self._types = {
            self._text(name): _Type(self._text(parent) if parent else None, size, bool(integer), bool(unsigned))
            for name, parent, size, integer, unsigned in self._rows(
                "Type", TypeName="P", SuperclassName="P", Size="Q", IsIntegerType="i", IsUnsigned="i"
            )
        }
        self.constants = {
            self._text(name): value
            for table, code in (("IntConstant", "i"), ("LongConstant", "Q"))
            for name, value in self._rows(table, Name="P", Value=code)
        }

    def has(self, *names: str) -> bool:
        return any(self._find(name) for name in names)

    def field_names(self) -> Iterator[str]:
        return iter(self._entries)

    def is_static(self, name: str) -> bool:
        return self._entry((name,)).is_static

    def has_type(self, name: str) -> bool:
        return name in self._types

    def offset(self, *names: str) -> int:
        """A field's offset, or a static field's address."""
        return self._entry(names).place

    def c_type(self, *names: str) -> str:
        at = self._entry(names).type_name_at
        return self._text(at) if at else ""

    def field(self, *names: str) -> Field:
        reader = self._readers.get(names)
        if reader is None:
            reader = self._readers[names] = Field(self.memory, self.offset(*names), self._code(self.c_type(*names)))
        return reader

    def optional_field(self, *names: str) -> Field | None:
        return self.field(*names) if self.has(*names) else None

    def static(self, *names: str) -> int:
        return self.field(*names)()

    def size_of(self, *names: str) -> int:
        for name in names:
            if name in self._types:
                return self._types[name].size
        raise MissingFieldError(f"the JVM's VMStructs tables lack the type {' or '.join(names)}", _UNSUPPORTED)

    def constant(self, *names: str) -> int:
        for name in names:
            if name in self.constants:
                return self.constants[name]
        raise MissingFieldError(f"the JVM's VMStructs tables lack the constant {' or '.join(names)}", _UNSUPPORTED)

    def statics_of(self, owner: str) -> dict[str, int]:
        """The address of each static field of a type, by field name."""
        prefix = f"{owner}::"
        return {
            name[len(prefix) :]: entry.place
            for name, entry in self._entries.items()
            if entry.is_static and name.startswith(prefix)
        }

    def _entry(self, names: tuple[str, ...]) -> _Entry:
        for name in names:
            if entry := self._find(name):
                return entry
        raise MissingFieldError(f"the JVM's VMStructs tables lack the field {' or '.join(names)}", _UNSUPPORTED)

    def _find(self, name: str) -> _Entry | None:
        if entry := self._entries.get(name):
            return entry
        owner, _, member = name.rpartition("::")
        for _ in range(MAX_TYPE_DEPTH):
            described = self._types.get(owner)
            if described is None or described.parent is None:
                break
            owner = described.parent
            if entry := self._entries.get(f"{owner}::{member}"):
                return entry
        return None

    def _code(self, c_type: str) -> str:
        """The struct code for a C type. Enums and wrappers such as AccessFlags are read as unsigned integers."""
        described = self._types.get(c_type) or self._types.get(c_type.replace("volatile ", "").replace("const ", ""))
        if c_type.endswith("*") or described is None or described.size not in (1, 2, 4, 8):
            return "P"
        code = {1: "B", 2: "H", 4: "I", 8: "Q"}[described.size]
        signed = described.is_integer and not described.is_unsigned
        return code.lower() if signed or c_type in _JAVA_INTEGERS else code

    def _text(self, address: int) -> str:
        text = self._strings.get(address)
        if text is None:
            text = self._strings[address] = self.memory.c_string(address, 256)
        return text

    def _exported(self, name: str) -> int:
        address = self._address_of(name)
        if address is None:
            raise MissingFieldError(f"the JVM does not export {name}", "only HotSpot JVMs can be walked")
        return address

    def _rows(self, table: str, **columns: str) -> Iterator[list[int]]:
        """Each entry's values, in the order of `columns`; a null first column ends the table."""
        memory = self.memory
        start = memory.word(self._exported(f"gHotSpotVM{table}s"))
        stride = memory.u64(self._exported(f"gHotSpotVM{table}EntryArrayStride"))
        cells = [
            (memory.layout(code), memory.u64(self._exported(f"gHotSpotVM{table}Entry{column}Offset")))
            for column, code in columns.items()
        ]
        if not 0 < stride <= 256 or any(offset + layout.size > stride for layout, offset in cells):
            raise CorruptError(f"the layout of the JVM's gHotSpotVM{table}s table is not believable")
        for index in range(MAX_TABLE_ENTRIES):
            row = memory.read(start + index * stride, stride)
            values = [layout.unpack_from(row, offset)[0] for layout, offset in cells]
            if not values[0]:
                return
            yield values
        raise CorruptError(f"the JVM's gHotSpotVM{table}s table has more than {MAX_TABLE_ENTRIES} entries")
