"""Every loaded class, and columns by class number that say how its objects are laid out. Number 0 is no class."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial

import numpy as np

from dbgplugin.hotspot.heap.classes import Classes as Labels
from dbgplugin.hotspot.heap.objects import FLAT_ARRAY, Objects
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.fields import JavaField
from dbgplugin.memory.arrays import Array
from dbgplugin.model.errors import TargetError
from dbgplugin.model.names import PRIMITIVES
from dbgplugin.model.records import NamedTuple

MIRROR, CHUNK, REFERENCE = "java.lang.Class", "jdk.internal.vm.StackChunk", "java.lang.ref.Reference"
_LOST = "some classes and their objects"
_BUILT_IN_LOADERS = ("jdk.internal.loader.ClassLoaders$", "sun.misc.Launcher$")
_MOST_DIMENSIONS, _MOST_LAYOUTS = 255, 16
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Strength(IntEnum):
    """How a java.lang.ref.Reference holds its referent."""

    NONE = 0
    SOFT = 1
    WEAK = 2
    FINAL = 3
    PHANTOM = 4


_STRENGTHS = {f"java.lang.ref.{one.name.title()}Reference": one for one in Strength if one}


class JavaClass(NamedTuple):
    address: int
    name: str
    layout: int  # HotSpot's layout helper
    mirror: int = 0
    loader: int = 0
    is_permanent: bool = True  # whether its loader is one of the JDK's three, which never unload
    lineage: tuple[JavaClass, ...] = ()  # its superclasses, java.lang.Object first
    own_fields: tuple[JavaField, ...] = ()

    @property
    def is_array(self) -> bool:
        return self.layout < 0

    @property
    def holds_references(self) -> bool:
        """Whether it is an array of them."""
        return self.is_array and self.name[1:] not in PRIMITIVES and not self.is_flat_array

    @property
    def is_flat_array(self) -> bool:
        return self.is_array and bool(self.layout & FLAT_ARRAY)

    def extends(self, name: str) -> bool:
        return any(one.name == name for one in (*self.lineage, self))

    def fields(self) -> Iterator[tuple[JavaClass, JavaField]]:
        """Yields an instance's fields, each with the class that declares it."""
        return ((one, field) for one in (*self.lineage, self) for field in one.own_fields if not field.is_static)

    def field(self, name: str) -> JavaField | None:
        return next((field for _, field in self.fields() if field.name == name), None)

    def strong_fields(self) -> Iterator[tuple[JavaClass, JavaField]]:
        for owner, field in self.fields():
            if is_reference(field) and not (owner.name == REFERENCE and field.name in ("referent", "discovered")):
                yield owner, field


def is_reference(field: JavaField) -> bool:
    return field.signature not in PRIMITIVES and not field.is_flat


class Classes:
    def __init__(self, objects: Objects, key_of: Callable[[int], int]) -> None:
        self._objects, self._structs, self._memory = objects, objects.structs, objects.structs.memory
        self._labels = Labels(objects)
        self._by_address: dict[int, JavaClass] = {}
        try:
            for address in objects.loaded_classes():
                self._memory.or_lose(_LOST, partial(self._read_with_arrays, address))
        except TargetError as error:
            self._memory.lose(_LOST, error)
        self.all = [JavaClass(0, "", 0), *sorted(self._by_address.values(), key=lambda one: one.address)]
        self.keys = np.array([-1, *(key_of(one.address) for one in self.all[1:])], np.int64)
        self._hash_shift = np.uint64(64 - 4 - len(self.all).bit_length())
        self._by_hash = np.zeros(16 << len(self.all).bit_length(), np.int32)
        self._by_hash[self._hash(self.keys)] = np.arange(len(self.all))

        word = self._memory.word_size
        self.is_array = self.where(lambda one: one.is_array)
        self.holds_references = self.where(lambda one: one.holds_references)
        self.base_size = self._column(lambda one: one.layout >> 16 & 0xFF if one.is_array else one.layout & -word)
        self.element_shift = self._column(lambda one: one.layout & 15 if one.is_array else 0)
        self.strength = self._column(
            lambda one: max(_STRENGTHS.get(each.name, Strength.NONE) for each in (*one.lineage, one))
        )
        # An object keeps its class loaded, which matters only where that could be unloaded.
        self.kept_mirror = self._column(lambda one: 0 if one.is_permanent else one.mirror)
        offsets = [
            [field.offset for _, field in one.strong_fields() if field.offset < one.layout & -word] for one in self.all
        ]
        self.field_count = np.array([len(row) for row in offsets], np.int64)
        self.first_field = np.cumsum(self.field_count) - self.field_count
        self.field_offsets = np.array([offset for row in offsets for offset in row], np.int64)

    def numbers(self, keys: Array) -> Array:
        """Finds the class that each header names."""
        numbers = self._by_hash.take(self._hash(keys))
        missed = np.flatnonzero(self.keys.take(numbers) != keys)
        if len(missed):
            found = np.minimum(np.searchsorted(self.keys, keys[missed]), len(self.keys) - 1)
            numbers[missed] = np.where(self.keys[found] == keys[missed], found, 0)
        return numbers

    def where(self, test: Callable[[JavaClass], bool]) -> Array:
        return np.array([test(one) for one in self.all], bool)

    def named(self, name: str) -> int:
        """Gives the number of one of the JDK's classes, or -1 if it is not loaded."""
        return next((at for at, one in enumerate(self.all) if one.name == name and not one.loader), -1)

    def offset(self, class_name: str, field_name: str) -> int | None:
        number = self.named(class_name)
        field = self.all[number].field(field_name) if number > 0 else None
        return field.offset if field else None

    def _column(self, value: Callable[[JavaClass], int]) -> Array:
        return np.array([value(one) for one in self.all], np.int64)

    def _hash(self, keys: Array) -> Array:
        return (keys.view(np.uint64) * _SPREAD >> self._hash_shift).view(np.int64)

    def _read_with_arrays(self, address: int) -> None:
        """Reads a class and those of its arrays, which the JVM does not list if they come from the class archive."""
        array_class = self._structs.static(vm.MIRROR_ARRAY_KLASS)
        for _ in range(_MOST_DIMENSIONS + 1):
            self._read(address)
            if self._structs.has(vm.VALUE_OBJECTS):
                self._read_layouts(self._by_address[address])
            mirror = self._by_address[address].mirror
            if not (address := mirror and self._memory.word(mirror + array_class)):
                return

    def _read_layouts(self, array: JavaClass) -> None:
        """Reads the classes for each way to lay an array of references out. Their link follows an exported field."""
        klass = array.address
        link = self._structs.offset(vm.ARRAY_BOTTOM_KLASS) + self._memory.word_size
        for _ in range(_MOST_LAYOUTS) if array.name[0] == "[" and array.name[1:] not in PRIMITIVES else ():
            if not (klass := self._memory.word(klass + link)) or self._objects.names.klass(klass) != array.name:
                return
            self._read(klass)

    def _read(self, address: int) -> None:
        objects, field = self._objects, self._structs.field
        or_lose = self._memory.or_lose
        lineage: tuple[JavaClass, ...] = ()
        for klass in objects.fields.lineage(address):
            if klass not in self._by_address:
                # A class is worth having without its mirror, which lies in a heap that may be damaged.
                mirror = or_lose("some static fields", partial(objects.mirror, klass)) or 0
                loader, is_permanent = or_lose("some class loaders", partial(self._loader, mirror)) or (0, True)
                self._by_address[klass] = JavaClass(
                    klass,
                    self._name(klass),
                    field(vm.KLASS_LAYOUT)(klass),
                    mirror if objects.in_heap(mirror) else 0,
                    loader,
                    is_permanent,
                    lineage,
                    tuple(objects.fields.declared(klass).values()),
                )
            lineage += (self._by_address[klass],)

    def _name(self, klass: int) -> str:
        name = self._objects.names.klass(klass)
        return name + self._labels.labels(klass).suffix if "Lambda" in name and name[0] != "[" else name

    def _loader(self, mirror: int) -> tuple[int, bool]:
        objects = self._objects
        loader = mirror and objects.get(mirror, "classLoader")
        return loader, not loader or objects.class_name(loader).startswith(_BUILT_IN_LOADERS)
