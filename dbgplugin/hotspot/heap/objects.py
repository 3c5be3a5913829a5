"""Java objects, under every collector and object layout.

An oop here is the address at which an object can be read now, so two oops are equal when they are the same object;
0 is null. Every read asks for just the bytes that it needs, because a slim core keeps whatever was read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from dbgplugin.hotspot.heap.layout import Layout
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.entries import Member
from dbgplugin.hotspot.layout.flags import Flags
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata.fields import DeclaredFields, Fields, JavaField
from dbgplugin.hotspot.metadata.names import Names
from dbgplugin.model.errors import CorruptError, TargetError
from dbgplugin.model.names import PRIMITIVES

MAX_STRING_LENGTH = 65_535
MAX_ARRAY_LENGTH = 1 << 24
MAX_CLASSES = 2_000_000

LOCK_BITS = 3
FLAT = "the JVM has flattened this value, and jstack-walk does not read those"
LEFT_OUT = "<left out of the slim core>"
FLAT_ARRAY = 1 << 29  # in a layout helper
_FORWARDED = 3
_INTEGER_CODES = {"Z": "B", "B": "b", "C": "H", "S": "h", "I": "i", "J": "q", "F": "I", "D": "Q"}

Reader = Callable[[int], list[int]]


class HeapFacts:
    """What is worth keeping about objects for as long as the process lives."""

    def __init__(self, structs: VmStructs) -> None:
        self.structs = structs
        self.flags = Flags(structs)
        self.integers = {letter: structs.memory.layout(code) for letter, code in _INTEGER_CODES.items()}
        self.declared_fields: DeclaredFields = {}
        self.roots: dict[Member, tuple[int, bool]] = {}
        self.boot_classes: dict[str, int] = {}

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.structs, self.flags)


class Objects:
    """Reads Java objects, for one stop."""

    def __init__(self, facts: HeapFacts, names: Names) -> None:
        self.structs = facts.structs
        self.names = names
        self.flags = facts.flags
        self.fields = Fields(facts.structs, names, facts.declared_fields)
        self.classes_met: set[int] = set()  # in headers, or in what was taken for one
        self._facts = facts
        self._memory = facts.structs.memory
        self._integers = facts.integers
        self._roots = facts.roots
        self._classes = facts.boot_classes
        self._instance_fields: dict[tuple[int, str], JavaField | None] = {}
        self._readers: dict[tuple[int, tuple[str, ...]], Reader] = {}
        self._layout_helpers: dict[int, int] = {}

    @cached_property
    def layout(self) -> Layout:
        return self._facts.layout

    @cached_property
    def in_stopping_gc(self) -> bool:
        """Whether a collection that stops the world is under way."""
        active = self.structs.offset(vm.HEAP_IN_GC)
        return bool(self._memory.u8(self.structs.static(vm.HEAP) + active))

    @cached_property
    def alignment(self) -> int:
        return max(self.flags.number("ObjectAlignmentInBytes") or 0, 8)

    @property
    def reference_size(self) -> int:
        """The size of a reference inside an object."""
        return self.layout.reference_size

    @property
    def header_size(self) -> int:
        """The size of an object's mark and class."""
        return self.layout.length_offset

    @property
    def addresses(self) -> range:
        """The space that is reserved for the Java heap."""
        return self.layout.heap

    def in_heap(self, address: int) -> bool:
        """Whether the address lies in the space that is reserved for the Java heap."""
        heap = self.layout.heap
        return heap.start <= address < heap.stop  # `in` would count through the range for an Oop, which is no plain int

    # References, by where they are kept

    def load(self, address: int) -> int:
        """The reference in a field or an array element."""
        if self.layout.narrow_oops:
            return self.widen(self._memory.u32(address))
        return self._resolve(self._memory.word(address))

    def widen(self, narrow: int) -> int:
        """Decodes a compressed reference."""
        layout = self.layout
        pointer = narrow and layout.oop_base + (narrow << layout.oop_shift)
        return self._resolve(pointer) if layout.moves_concurrently or self.in_stopping_gc else pointer

    def as_reference(self, oop: int) -> bytes:
        """Encodes an oop as a field holds it, under any collector but ZGC."""
        layout = self.layout
        if layout.narrow_oops:
            return self._memory.layout("I").pack(oop - layout.oop_base >> layout.oop_shift)
        return self._memory.layout("P").pack(oop)

    def root(self, base: int, member: Member) -> int:
        """The reference in a C++ field, be it an oop or an OopHandle."""
        if member not in self._roots:
            self._roots[member] = self.structs.offset(member), self.structs.c_type(member) == "oop"
        offset, is_direct = self._roots[member]
        value = self._memory.word(base + offset)
        return self._resolve(value) if is_direct else self.handle(value)

    def handle(self, slot: int) -> int:
        """The reference in the slot to which an OopHandle or a WeakHandle points."""
        return slot and self._resolve(self._memory.word(slot))

    def from_frame(self, value: int, thread: int = 0, in_code: bool = False, on_top: bool = False) -> int:
        """Resolves a full-width reference from a frame on this JavaThread*'s stack, or with 0 from a heap chunk.

        `in_code` is for a constant of the compiled method that the frame runs, `on_top` for the innermost call's.
        """
        if value == self.layout.oop_base:
            return 0  # compiled code widens a compressed null without testing it
        collector = self.layout.zgc
        if not collector or not value:
            return self._resolve(value)
        meanings = collector.meanings(value, thread, in_code, on_top)
        if len(meanings) > 1 and len(meanings := tuple(filter(self.is_object, meanings))) != 1:
            raise CorruptError(f"ZGC has reused {value:#x}, and the frame may mean either object")
        return meanings[0]

    def _resolve(self, pointer: int) -> int:
        layout = self.layout
        if not pointer or not (layout.moves_concurrently or self.in_stopping_gc):
            return pointer
        if layout.zgc:
            return layout.zgc.resolve(pointer)
        mark = self._memory.word(pointer)
        copy = mark & ~7
        # A full collection marks objects in the same way before it moves them, so look for a finished copy.
        if mark & LOCK_BITS != _FORWARDED or copy not in layout.heap:
            return pointer
        if self._memory.word(copy) & LOCK_BITS == _FORWARDED:
            return pointer
        return copy if layout.compact or self.klass_of(copy) == self.klass_of(pointer) else pointer

    # Classes

    def klass_of(self, oop: int) -> int:
        layout = self.layout
        klass = layout.klass_bits(oop)
        if layout.compact or layout.narrow_klasses:
            klass = layout.klass_base + (klass >> layout.header_klass_shift << layout.klass_shift)
        self.classes_met.add(klass)
        return klass

    @property
    def klass_bytes(self) -> range:
        """The offsets of the bytes of a header that `decode_klass` takes."""
        layout, word = self.layout, self._memory.word_size
        return range(word) if layout.compact else range(word, layout.length_offset)

    def decode_klass(self, data: bytes) -> int:
        """Decodes the class pointer in bytes that were not read from an object known to be one."""
        layout = self.layout
        value = int.from_bytes(data, "little" if self._memory.arch.byte_order == "<" else "big")
        if not layout.compact and not layout.narrow_klasses:
            return value
        return layout.klass_base + (value >> layout.header_klass_shift << layout.klass_shift)

    def class_name(self, oop: int) -> str:
        return self.names.klass(self.klass_of(oop))

    def is_instance(self, oop: int, class_name: str) -> bool:
        """Whether an object is of this class or a subclass; interfaces don't count."""
        return any(self.names.klass(klass) == class_name for klass in self.fields.lineage(self.klass_of(oop)))

    def is_object(self, oop: int) -> bool:
        """Whether a value of unknown origin points at an object: its class and that class's mirror must agree."""
        if oop % self._memory.word_size or not self.in_heap(oop):
            return False
        try:
            klass = self.klass_of(oop)
            mirrored = self.mirrored(self.mirror(klass))
            if mirrored == klass or not self.structs.has(vm.VALUE_OBJECTS):
                return mirrored == klass
            # An array type has a class for each way to lay it out, and they share a mirror.
            name = self.structs.field(vm.KLASS_NAME)
            return self._layout_helper(oop) < 0 and name(mirrored) == name(klass)
        except TargetError:
            return False

    def instance_size(self, oop: int) -> int:
        """The size in bytes of an object that is not an array."""
        return self._layout_helper(oop) & -self._memory.word_size

    def size(self, oop: int) -> int:
        """The size in bytes of any object but a stack chunk, at the usual alignment."""
        if self._layout_helper(oop) < 0:
            first, element = self.first_element(oop)
            return first - oop + element * self.length(oop) + 7 & -8
        if self.class_name(oop) == "java.lang.Class":  # its static fields follow
            return self._memory.u32(oop + self.structs.static(vm.MIRROR_WORDS)) * self._memory.word_size
        return self.instance_size(oop)

    def _layout_helper(self, oop: int) -> int:
        klass = self.klass_of(oop)
        if klass not in self._layout_helpers:
            address = klass + self.structs.offset(vm.KLASS_LAYOUT)
            self._layout_helpers[klass] = self._memory.i32(address)
            if self._layout_helpers[klass] < 0:  # an array's
                self._memory.vouch(address, 4)
        return self._layout_helpers[klass]

    def mirror(self, klass: int) -> int:
        return self.root(klass, vm.KLASS_MIRROR)

    def is_klass(self, address: int) -> bool:
        """Whether an address is a Klass. Nothing marks one, but its mirror leads back to it."""
        try:
            mirror = self.mirror(address)
            return self.is_object(mirror) and self.mirrored(mirror) == address
        except TargetError:
            return False

    def mirrored(self, mirror: int) -> int:
        """The Klass* for which a java.lang.Class stands; 0 for a primitive type."""
        return self._memory.word(mirror + self.structs.static(vm.MIRROR_KLASS))

    def mirrored_name(self, mirror: int) -> str | None:
        if klass := self.mirrored(mirror):
            return self.names.klass(klass)
        array = self._memory.word(mirror + self.structs.static(vm.MIRROR_ARRAY_KLASS))
        return PRIMITIVES.get(self.names.klass(array)[1:]) if array else "void"

    def find_class(self, name: str) -> int | None:
        """Finds a loaded class by its dotted name, which should be one that only the boot loader defines."""
        if name not in self._classes:
            name_of, length_of = self.structs.field(vm.KLASS_NAME), self.structs.field(vm.SYMBOL_LENGTH)
            candidates = (klass for klass in self.loaded_classes() if length_of(name_of(klass)) == len(name))
            found = next((klass for klass in candidates if self.names.klass(klass) == name), None)
            if found is None:
                return None
            self._classes[name] = found
        return self._classes[name]

    def loaded_classes(self) -> Iterator[int]:
        structs = self.structs
        child, sibling = structs.field(vm.KLASS_SUBCLASS), structs.field(vm.KLASS_SIBLING)
        pending = [structs.static(vm.OBJECT_KLASS)]
        seen: set[int] = set()
        while pending:
            klass = pending.pop()
            if not klass or klass in seen:
                continue
            yield klass
            if len(seen) >= MAX_CLASSES:
                raise CorruptError(f"the JVM has more than {MAX_CLASSES} classes")
            seen.add(klass)
            pending += (child(klass), sibling(klass))

    # Fields

    def field(self, oop: int, name: str) -> JavaField | None:
        key = (self.klass_of(oop), name)
        try:
            return self._instance_fields[key]
        except KeyError:
            found = self._instance_fields[key] = self.fields.instance_field(*key)
            return found

    def get(self, oop: int, name: str) -> int:
        """Reads an instance field: an oop, or an integer (the bits of a float)."""
        found = self.field(oop, name) if oop else None
        if found is None:
            raise CorruptError(f"the Java object at {oop:#x} has no field {name}")
        return self._value(oop, found)

    def get_optional(self, oop: int, name: str) -> int | None:
        """Reads an instance field, or gives None if the object's class has no such field."""
        found = self.field(oop, name)
        return None if found is None else self._value(oop, found)

    def values(self, oop: int, *names: str) -> list[int]:
        """Reads several fields at the cost of one; 0 for any that the class lacks. See `reader` for what is read."""
        key = (self.klass_of(oop), names)
        read = self._readers.get(key)
        if read is None:
            read = self._readers[key] = self.reader([self.fields.instance_field(key[0], name) for name in names])
        return read(oop)

    def reader(self, fields: Sequence[JavaField | None]) -> Reader:
        """Makes a reader of several fields. It reads the bytes between too, so is only for the JDK's bookkeeping."""
        present = sorted({field for field in fields if field}, key=lambda field: field.offset)
        start = end = present[0].offset if present else 0
        codes = ""
        for field in present:
            code = _INTEGER_CODES.get(field.signature, "I" if self.layout.narrow_oops else "P")
            if field.offset < end:
                raise CorruptError(f"the Java field {field.name} overlaps another")
            codes += f"{field.offset - end}x{code}"
            end = field.offset + self._memory.layout(code).size
        unpack, layout = self._memory.unpack, self._memory.layout(codes)
        resolve = self.widen if self.layout.narrow_oops else self._resolve
        plan = [(index, present.index(f), f.signature not in _INTEGER_CODES) for index, f in enumerate(fields) if f]

        def values_of(oop: int) -> list[int]:
            raw, values = unpack(layout, oop + start), [0] * len(fields)
            for index, at, is_reference in plan:
                values[index] = resolve(raw[at]) if is_reference and raw[at] else raw[at]
            return values

        return values_of

    def static(self, klass: int, name: str) -> int | None:
        """Reads a static field that this very class declares, or gives None."""
        found = self.fields.declared(klass).get(name)
        return self._value(self.mirror(klass), found) if found and found.is_static else None

    def _value(self, holder: int, field: JavaField) -> int:
        if field.is_flat:
            raise TargetError(FLAT)
        return self.value_at(holder + field.offset, field.signature)

    def value_at(self, address: int, signature: str) -> int:
        """Reads a field or an array element: an oop, or an integer (the bits of a float)."""
        layout = self._integers.get(signature)
        if layout is None:
            return self.load(address)
        value: int = self._memory.unpack(layout, address)[0]
        return value

    # Arrays and strings

    def length(self, array: int) -> int:
        length = self._memory.i32(array + self.layout.length_offset)
        if length < 0:
            raise CorruptError(f"the Java array at {array:#x} has a negative length")
        return length

    def first_element(self, array: int) -> tuple[int, int]:
        """The address and size of an array's first element."""
        helper = self._layout_helper(array)
        if helper >= 0:
            raise CorruptError(f"the Java object at {array:#x} is not an array")
        if helper & FLAT_ARRAY:
            raise TargetError(FLAT)
        return array + (helper >> 16 & 0xFF), 1 << (helper & 3)

    def elements(self, array: int) -> list[int]:
        """The elements of an array of references that are not null."""
        start, size = self.first_element(array)
        length = self.length(array)
        if length > MAX_ARRAY_LENGTH:
            raise CorruptError(f"the Java array at {array:#x} has more than {MAX_ARRAY_LENGTH} elements")
        narrow = self.layout.narrow_oops
        if size != self.reference_size:
            raise CorruptError(f"the Java array at {array:#x} does not hold references")
        values = self._memory.unpack(self._memory.layout(f"{length}{'I' if narrow else 'P'}"), start)
        return list(filter(None, map(self.widen if narrow else self._resolve, filter(None, values))))

    def string(self, oop: int, limit: int = MAX_STRING_LENGTH) -> str:
        """Reads a String, or a char[] as older JDKs name threads with. Past `limit` characters it ends in "..."."""
        value, coder = self.values(oop, "value", "coder")
        array = value or oop
        start, size = self.first_element(array)
        available = self.length(array) * size
        width = 2 if size == 2 or coder else 1
        data = self._memory.read(start, min(available, limit * width))
        if self._memory.is_filler(data):
            return LEFT_OUT
        encoding = "latin-1" if width == 1 else "utf-16-le" if self._memory.arch.byte_order == "<" else "utf-16-be"
        return data.decode(encoding, "replace") + ("..." if len(data) < available else "")
