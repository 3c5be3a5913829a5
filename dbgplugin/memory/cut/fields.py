"""Where a class keeps its fields, when their names or their whole table are cut off."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata.fields import FieldRow, Fields, JavaField
from dbgplugin.hotspot.metadata.names import Names
from dbgplugin.memory.classes import CHUNK, MIRROR
from dbgplugin.model.errors import CorruptError, attempt

# The JVM's table of the names of the fields that it injects is always lost. Each class's first ones keep their order.
_INJECTED = {MIRROR: ("klass", "array_klass", "oop_size"), CHUNK: ("cont", "flags")}
_REFERENCE, _OTHER = "Ljava/lang/Object;", "B"
_MOST_FIELDS = 1 << 16


class CutFields(Fields):
    """The Klass itself says which fields are references. One whose name is lost goes by its offset."""

    def __init__(self, structs: VmStructs, names: Names, reference_size: int, first_static: int) -> None:
        super().__init__(structs, names, {})
        self._reference_size, self._first_static = reference_size, first_static

    def declared(self, klass: int) -> dict[str, JavaField]:
        if (fields := attempt(partial(super().declared, klass))) is not None:
            return fields
        parent = self._structs.field(vm.KLASS_SUPER)(klass)
        own = sorted(self._references(klass) - (self._references(parent) if parent else set()))
        found = [
            *(self._nameless(offset, is_static=False) for offset in own),
            *(self._nameless(offset, is_static=True) for offset in self._statics(klass)),
        ]
        return {field.name: field for field in found}

    def _named(self, klass: int, rows: Iterator[FieldRow]) -> dict[str, JavaField]:
        fields: dict[str, JavaField] = {}
        injected = iter(_INJECTED.get(attempt(partial(Names.klass, self._names, klass)) or "", ()))
        for row in rows:
            if not row.injected and (named := attempt(partial(super()._named, klass, iter([row])))):
                field = next(iter(named.values()))
            else:
                is_reference = row.offset in (self._statics(klass) if row.is_static else self._references(klass))
                name = next(injected, None) if row.injected else None
                field = self._nameless(row.offset, row.is_static)._replace(is_injected=row.injected, is_flat=row.flat)
                field = field._replace(name=name or field.name, signature=_REFERENCE if is_reference else _OTHER)
            fields.setdefault(field.name, field)
        return fields

    def _nameless(self, offset: int, is_static: bool) -> JavaField:
        number = (offset - self._first_static) / self._reference_size + 1  # they keep the order of the source
        name = f"<static {number:g}>" if is_static else f"<field {offset}>"
        return JavaField(name, _REFERENCE, offset, is_static)

    def _statics(self, klass: int) -> range:
        """Gives the offsets of the static references, which come first in the mirror."""
        count = self._structs.field(vm.KLASS_STATIC_OOPS)(klass) % _MOST_FIELDS
        return range(self._first_static, self._first_static + count * self._reference_size, self._reference_size)

    def _references(self, klass: int) -> set[int]:
        """Reads the collector's map of an instance, which follows the Klass and its tables of methods."""
        field, size = self._structs.field, self._reference_size
        words = field(vm.KLASS_VTABLE_WORDS)(klass) + field(vm.KLASS_ITABLE_WORDS)(klass)
        table = klass + self._structs.size_of(vm.INSTANCE_KLASS) + 8 * words
        data = self._memory.read(table, 8 * (field(vm.KLASS_OOP_MAP_WORDS)(klass) % _MOST_FIELDS))
        offsets, end = set[int](), 0
        for offset, count in sorted(self._memory.layout("iI").iter_unpack(data)):
            if offset < end or (end := offset + count * size) > field(vm.KLASS_LAYOUT)(klass):
                raise CorruptError(f"the class at {klass:#x} has references outside its objects")
            offsets.update(range(offset, end, size))
        return offsets
