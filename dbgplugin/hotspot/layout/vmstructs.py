"""The tables in which HotSpot describes its own C++ types. They live as long as the process."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import itemgetter

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.entries import Constant, Entry, Member, Type
from dbgplugin.model.errors import CorruptError, MissingFieldError, attempt
from dbgplugin.model.memory import Field, Memory
from dbgplugin.model.records import NamedTuple

MAX_TABLE_ENTRIES = 20_000
MAX_TYPE_DEPTH = 16
_LONGEST_NAME = 256
_JAVA_INTEGERS = ("jbyte", "jshort", "jint", "jlong")  # signed, though the tables don't call them integers
_UNSUPPORTED = "this JDK lays it out in a way that jstack-walk does not know; please report the JDK's version"


class _Row(NamedTuple):
    type_name_at: int  # of the field's C type, which is read only when it is needed
    is_static: bool
    place: int  # an offset, or the address of a static field


class _Type(NamedTuple):
    parent: str | None
    size: int
    is_integer: bool
    is_unsigned: bool


class VmStructs:
    """Answers for the entries of the table in `vm`. A field is also found in its type's ancestors."""

    def __init__(self, memory: Memory, address_of: Callable[[str], int | None]) -> None:
        self.memory = memory
        self._address_of = address_of
        self._readers: dict[Member, Field] = {}
        self._found: dict[Member, _Row | None] = {}
        self._has: dict[Entry, bool] = {}
        text = self._text = cache(lambda address: memory.c_string(address, _LONGEST_NAME))
        self._fields = {
            f"{text(owner)}::{text(name)}": _Row(c_type, bool(static), address if static else offset)
            for owner, name, c_type, static, offset, address in self._rows(
                "Struct", TypeName="P", FieldName="P", TypeString="P", IsStatic="i", Offset="Q", Address="P"
            )
        }
        self._types = {
            text(name): _Type(text(parent) if parent else None, size, bool(integer), bool(unsigned))
            for name, parent, size, integer, unsigned in self._rows(
                "Type", TypeName="P", SuperclassName="P", Size="Q", IsIntegerType="i", IsUnsigned="i"
            )
        }
        self.constants = {
            text(name): value
            for table, code in (("IntConstant", "i"), ("LongConstant", "Q"))
            for name, value in self._rows(table, Name="P", Value=code)
        }
        self.banner = attempt(lambda: memory.c_string(self.static(vm.BANNER))) or ""
        release = re.search(r" JRE .*?\((?:1\.)?(\d{1,3})", self.banner)
        self._release = int(release[1]) if release else 0

    def has(self, entry: Entry) -> bool:
        """Whether this JVM has the layout that the entry stands for, even if it has been renamed."""
        if entry not in self._has:
            self._has[entry] = self._release in entry.releases or self.exports(entry)
        return self._has[entry]

    def exports(self, entry: Entry) -> bool:
        if isinstance(entry, Member):
            return self._find(entry) is not None
        return any(name in (self._types if isinstance(entry, Type) else self.constants) for name in entry.names)

    def offset(self, member: Member) -> int:
        """A field's offset, or a static field's address."""
        return (self._found.get(member) or self._row(member)).place

    def is_static(self, member: Member) -> bool:
        return self._row(member).is_static

    def c_type(self, member: Member) -> str:
        return self._c_type(self._row(member))

    def field(self, member: Member) -> Field:
        """Gives the reader of an integer or pointer field, with the width and sign that this JVM gave it."""
        reader = self._readers.get(member)
        if reader is None:
            reader = self._readers[member] = self.memory.reader(self._code(self.c_type(member)), self.offset(member))
        return reader

    def optional_field(self, member: Member) -> Field | None:
        return self.field(member) if self.has(member) else None

    def static(self, member: Member) -> int:
        return self.field(member)()

    def address_in(self, member: Member, holder: int, base: int) -> int:
        """Reads a field that some JVMs keep as an address, and others as an offset from `base`."""
        return self.field(member)(holder) + (0 if self.c_type(member) == "address" else base)

    def size_of(self, entry: Type) -> int:
        for name in entry.names:
            if name in self._types:
                return self._types[name].size
        raise self._missing(entry)

    def constant(self, entry: Constant) -> int:
        for name in entry.names:
            if name in self.constants:
                return self.constants[name]
        raise self._missing(entry)

    def static_extents(self) -> Iterator[tuple[int, int]]:
        """The address and size of every static field. It reads the name of every field's type."""
        for row in self._fields.values():
            described = self._types.get(attempt(partial(self._c_type, row)) or "")
            if row.is_static:
                yield row.place, described.size if described else self.memory.word_size

    def statics_of(self, owner: str) -> dict[str, int]:
        """The address of each static field of a type, by field name."""
        prefix = f"{owner}::"
        return {
            name[len(prefix) :]: entry.place
            for name, entry in self._fields.items()
            if entry.is_static and name.startswith(prefix)
        }

    def _missing(self, entry: Entry) -> MissingFieldError:
        """Makes the error for a missing entry, and reports the loss here, so that no caller can hide it."""
        error = MissingFieldError(f"the JVM's VMStructs tables lack the {entry}", _UNSUPPORTED)
        self.memory.lose(entry.lost, error)
        return error

    def _row(self, member: Member) -> _Row:
        row = self._find(member)
        if row is None:
            raise self._missing(member)
        return row

    def _c_type(self, row: _Row) -> str:
        return self._text(row.type_name_at) if row.type_name_at else ""

    def _find(self, member: Member) -> _Row | None:
        if member not in self._found:
            self._found[member] = next(filter(None, map(self._named, member.names)), None)
        return self._found[member]

    def _named(self, name: str) -> _Row | None:
        if entry := self._fields.get(name):
            return entry
        owner, _, member = name.rpartition("::")
        for _ in range(MAX_TYPE_DEPTH):
            described = self._types.get(owner)
            if described is None or described.parent is None:
                break
            owner = described.parent
            if entry := self._fields.get(f"{owner}::{member}"):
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

    def _exported(self, name: str) -> int:
        address = self._address_of(name)
        if address is None:
            raise MissingFieldError(f"the JVM does not export {name}", "only HotSpot JVMs can be walked")
        return address

    def _rows(self, table: str, **columns: str) -> Iterator[tuple[int, ...]]:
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
        order = sorted(range(len(cells)), key=lambda column: cells[column][1])
        codes, end = "", 0
        for layout, offset in (cells[column] for column in order):
            if offset < end:
                raise CorruptError(f"the columns of the JVM's gHotSpotVM{table}s table overlap")
            codes, end = f"{codes}{offset - end}x{layout.format[1:]}", offset + layout.size
        row, arranged = memory.layout(f"{codes}{stride - end}x"), itemgetter(*map(order.index, range(len(cells))))
        for address in range(start, start + MAX_TABLE_ENTRIES * stride, stride):
            values = arranged(memory.unpack(row, address))
            if not values[0]:
                return
            yield values
        raise CorruptError(f"the JVM's gHotSpotVM{table}s table has more than {MAX_TABLE_ENTRIES} entries")
