"""Where a Java class keeps its fields, those that the JVM injects included."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.compressed import CompressedStream
from dbgplugin.hotspot.layout.entries import Member
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata.names import Names
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple

MAX_FIELD_TABLE_BYTES = 2 << 20  # a class file holds at most 65,535 fields
MAX_SUPERCLASSES = 1000

_ACC_PUBLIC, _ACC_PRIVATE, _ACC_PROTECTED, _ACC_STATIC = 0x1, 0x2, 0x4, 0x8
# JDK 8 has these two flags but does not export them.
_ACC_INJECTED = 0x400
_ACC_GENERIC = 0x800


class JavaField(NamedTuple):
    name: str
    signature: str
    offset: int  # in an instance, or for a static field in the class's mirror
    is_static: bool
    is_injected: bool = False  # by the JVM, so that Java code cannot see it
    is_flat: bool = False  # a value object's own fields stand here, in place of a reference to it
    access: int = 0

    def is_inherited(self, in_same_package: bool) -> bool:
        return bool(self.access & (_ACC_PUBLIC | _ACC_PROTECTED)) or (
            in_same_package and not self.access & _ACC_PRIVATE
        )


# By Klass and table, because a class can be unloaded and its memory reused. So it may outlive a stop.
DeclaredFields = dict[tuple[int, int], dict[str, JavaField]]


class FieldRow(NamedTuple):
    name_index: int
    signature_index: int
    offset: int
    access: int
    injected: bool
    flat: bool = False

    @property
    def is_static(self) -> bool:
        return bool(self.access & _ACC_STATIC)


class Fields:
    def __init__(self, structs: VmStructs, names: Names, declared: DeclaredFields) -> None:
        self._structs = structs
        self._memory = structs.memory
        self._names = names
        self._declared = declared

    def lineage(self, klass: int) -> list[int]:
        """The class and its superclasses, java.lang.Object first."""
        super_of = self._structs.field(vm.KLASS_SUPER)
        chain: list[int] = []
        while klass:
            if len(chain) >= MAX_SUPERCLASSES:
                raise CorruptError(f"the class at {chain[0]:#x} has more than {MAX_SUPERCLASSES} superclasses")
            chain.append(klass)
            klass = super_of(klass)
        return chain[::-1]

    def interfaces(self, klass: int) -> tuple[int, ...]:
        """Lists all that the class implements. The JVM puts the lower ancestors of a deep hierarchy among them."""
        structs = self._structs
        array = structs.field(vm.KLASS_INTERFACES)(klass)
        count = structs.field(vm.ARRAY_LENGTH)(array) & 0xFFFF
        return self._memory.words(array + structs.offset(vm.KLASS_ARRAY_DATA), count) if count else ()

    def awaits_initialiser(self, klass: int) -> bool:
        """Whether the class is loaded, and its static initialiser has yet to start."""
        structs = self._structs
        return self._memory.u8(klass + structs.offset(vm.KLASS_INIT_STATE)) < structs.constant(vm.BEING_INITIALIZED)

    def loader_data(self, klass: int) -> int:
        return self._structs.field(vm.KLASS_LOADER_DATA)(klass)

    def instance_field(self, klass: int, name: str) -> JavaField | None:
        """The topmost class's field of that name: an application's subclass of Thread may have its own `name`."""
        for ancestor in self.lineage(klass):
            found = self.declared(ancestor).get(name)
            if found and not found.is_static:
                return found
        return None

    def declared(self, klass: int) -> dict[str, JavaField]:
        structs = self._structs
        if self._memory.i32(klass + structs.offset(vm.KLASS_LAYOUT)) < 0:
            return {}  # an array class
        is_stream = structs.has(vm.KLASS_FIELD_STREAM)
        table = structs.field(vm.KLASS_FIELD_STREAM if is_stream else vm.KLASS_FIELD_ARRAY)(klass)
        fields = self._declared.get((klass, table))
        if fields is None:
            rows = self._stream_rows if is_stream else self._array_rows
            fields = self._declared[klass, table] = self._named(klass, rows(table))
        return fields

    def _named(self, klass: int, rows: Iterator[FieldRow]) -> dict[str, JavaField]:
        structs, memory = self._structs, self._memory
        pool = structs.field(vm.KLASS_POOL)(klass) + structs.size_of(vm.POOL)
        vm_symbols = structs.offset(vm.VM_SYMBOLS)
        fields: dict[str, JavaField] = {}
        for row in rows:
            symbols = vm_symbols if row.injected else pool
            name, signature = (
                # Older JDKs tag some of a constant pool's symbols in their low bit.
                self._names.symbol(memory.word(symbols + index * memory.word_size) & ~1)
                for index in (row.name_index, row.signature_index)
            )
            field = JavaField(name, signature, row.offset, row.is_static, row.injected, row.flat, row.access)
            fields.setdefault(name, field)
        return fields

    def _extent(self, table: int, data: Member, element_size: int) -> tuple[int, int]:
        size = self._structs.field(vm.ARRAY_LENGTH)(table) * element_size
        if not 0 <= size <= MAX_FIELD_TABLE_BYTES:
            raise CorruptError(f"the table of fields at {table:#x} is larger than {MAX_FIELD_TABLE_BYTES} bytes")
        return table + self._structs.offset(data), size

    def _array_rows(self, table: int) -> Iterator[FieldRow]:
        data = self._memory.read(*self._extent(table, vm.SHORT_ARRAY_DATA, 2))
        slots = self._memory.layout(f"{len(data) // 2}H").unpack(data)
        constant = self._structs.constant
        width, tag_size = constant(vm.FIELD_SLOTS), constant(vm.FIELD_TAG_SIZE)
        columns = [constant(column) for column in vm.FIELD_COLUMNS]
        start, end = 0, len(slots)
        while width > max(columns) >= min(columns) >= 0 and start + width <= end:
            access, name, signature, low, high = (slots[start + column] for column in columns)
            if access & _ACC_GENERIC:
                end -= 1  # generic signatures follow the last field, one slot each
            yield FieldRow(name, signature, (high << 16 | low) >> tag_size, access, bool(access & _ACC_INJECTED))
            start += width

    def _stream_rows(self, table: int) -> Iterator[FieldRow]:
        injected, *optional = (1 << self._structs.constant(flag) for flag in vm.FIELD_STREAM_FLAGS)
        flat = 0
        if self._structs.has(vm.VALUE_OBJECTS):
            flat = 1 << self._structs.constant(vm.FIELD_IS_FLAT)
            optional += flat, 1 << self._structs.constant(vm.FIELD_HAS_NULL_MARKER)
        start, size = self._extent(table, vm.BYTE_ARRAY_DATA, 1)
        stream = CompressedStream(self._memory, start, start + size, bias=1)
        for _ in range(stream.unsigned() + stream.unsigned()):
            name, signature, offset, access, flags = (stream.unsigned() for _ in range(5))
            for flag in optional:
                if flags & flag:
                    stream.unsigned()
            yield FieldRow(name, signature, offset, access, bool(flags & injected), bool(flags & flat))
