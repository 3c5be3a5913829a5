"""Java objects without the JVM's variables. What those said is worked out from the classes and their mirrors."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from operator import or_

from dbgplugin.hotspot.heap.layout import Layout
from dbgplugin.hotspot.heap.objects import LOCK_BITS, HeapFacts, Objects
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata.names import Names
from dbgplugin.memory.classes import MIRROR, is_reference
from dbgplugin.memory.cut.fields import CutFields
from dbgplugin.memory.cut.parts import heap_among, is_zgc
from dbgplugin.memory.cut.search import find_classes, find_pointers
from dbgplugin.memory.cut.tables import FreshData
from dbgplugin.model.errors import CorruptError, ReadError, TargetError, attempt
from dbgplugin.targets.core.core_file import Core

_SAMPLES, _MOST_BASES = 200, 64
_KLASS_SHIFTS = range(11)
_LONGEST_NAME = 1000
_PRIMITIVE_TYPES = dict(enumerate("ZCFDBSIJ", 4))  # as the instruction newarray numbers them


class _Layout(Layout):
    def __init__(self, structs: VmStructs, bytes_helper: int, objects_helper: int) -> None:
        """Starts with what the layout helpers of byte[] and Object[] say."""
        header = bytes_helper >> 16 & 0xFF
        self.compact, self.narrow_klasses, self.narrow_oops = header == 12, header <= 16, objects_helper & 3 == 2
        self._derive(structs)
        self.oop_base = self.oop_shift = self.klass_base = self.klass_shift = 0
        self.zgc, self.heap = None, range(0)
        self.moves_concurrently = True  # the collector is not known, so any object may have been forwarded


class _Names(Names):
    """Takes a name that is cut off from the class's mirror, where Class.getName has left it."""

    objects: CutObjects

    def klass(self, address: int) -> str:
        if address not in self._klasses and attempt(partial(super().klass, address)) is None:
            self._klasses[address] = f"<class {address:#x}>"  # at once, since damage may lead back here
            with suppress(TargetError):
                self._klasses[address] = self._other_name(address) or self._klasses[address]
        return self._klasses[address]

    def _other_name(self, klass: int) -> str | None:
        objects, field = self.objects, self.objects.structs.field
        if (helper := field(vm.KLASS_LAYOUT)(klass)) < 0:
            if letter := _PRIMITIVE_TYPES.get(helper >> 8 & 0xFF):
                return f"[{letter}"
            self._klasses[klass] = f"[L{self._klasses[klass]};"
            if (element := field(vm.ARRAY_ELEMENT_KLASS)(klass)) in objects.classes:
                name = self.klass(element)
                return f"[{name}" if name[0] == "[" else f"[L{name};"
            return None
        text = objects.get(objects.mirror(klass), "name")
        return objects.string(text, _LONGEST_NAME) if text and objects.class_name(text) == "java.lang.String" else None


class CutObjects(Objects):
    in_stopping_gc = False

    def __init__(self, core: Core, memory: FreshData) -> None:
        structs = memory.tables()
        found, plain = find_classes(core, structs), Names(structs)
        named = {attempt(partial(plain.klass, klass)): klass for klass in reversed(found)}
        if not {MIRROR, "[B", "[Ljava.lang.Object;"} <= named.keys():
            raise ReadError("the JDK's own classes or their names are cut off")
        super().__init__(HeapFacts(structs), names := _Names(structs))
        names.objects, self.classes, self._mirror_class = self, dict.fromkeys(found), named[MIRROR]
        helper = structs.field(vm.KLASS_LAYOUT)
        self.layout = _Layout(structs, helper(named["[B"]), helper(named["[Ljava.lang.Object;"]))
        self.fields = CutFields(structs, names, self.reference_size, helper(self._mirror_class) & -8)
        injected = self.fields.declared(self._mirror_class)
        for member, name in (
            (vm.MIRROR_KLASS, "klass"),
            (vm.MIRROR_ARRAY_KLASS, "array_klass"),
            (vm.MIRROR_WORDS, "oop_size"),
        ):
            if name not in injected:
                raise ReadError(f"the fields of {MIRROR} are cut off")
            memory.put(structs.offset(member), "I", injected[name].offset)

        key, copies = self._find_mirrors(core)
        self._mirrors = {klass: self._current(klass, some) for klass, some in copies.items()}
        mirrors = sorted(self._mirrors.values())
        self.alignment = (bits := reduce(or_, mirrors, 256)) & -bits
        self.layout.heap = heap_among(core.mappings(), mirrors[0])
        self._work_out_classes(key, sample := mirrors[:: -(-len(mirrors) // _SAMPLES)])
        if self.layout.narrow_oops:
            self._work_out_references(core, sample)
        self.has_references = not is_zgc(core.mappings())  # its stale ones need tables that cannot be found

    def loaded_classes(self) -> Iterator[int]:
        return iter(self.classes)

    def mirror(self, klass: int) -> int:
        return self._mirrors.get(klass, 0) if self.has_references else 0

    def _key(self, oop: int) -> int:
        """Reads a header's class, as it is before a base and a shift are known."""
        return self.layout.klass_bits(oop) >> self.layout.header_klass_shift

    def _find_mirrors(self, core: Core) -> tuple[int, dict[int, list[int]]]:
        """Gives what mirrors have for their class, and each class's mirror with the copies that moving it has left."""
        klass_at, size_at = self.structs.static(vm.MIRROR_KLASS), self.structs.static(vm.MIRROR_WORDS)
        least = self.structs.field(vm.KLASS_LAYOUT)(self._mirror_class) // 8
        found: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for address, klass in find_pointers(core, list(self.classes)):
            try:
                mirror = address - klass_at
                if (
                    self._memory.word(mirror) & LOCK_BITS != LOCK_BITS
                    and least <= self._memory.u32(mirror + size_at) < 1 << 17
                ):
                    found[self._key(mirror)][klass].append(mirror)
            except TargetError:
                continue
        found.pop(0, None)
        if not found:
            raise ReadError("no class's mirror is left in the heap")
        return max(found.items(), key=lambda pair: len(pair[1]))

    def _current(self, klass: int, copies: list[int]) -> int:
        """Picks the copy that the JVM's handle names. Else the lowest: only compacting downwards leaves no mark."""
        slot = self._memory.word(klass + self.structs.offset(vm.KLASS_MIRROR))
        named = (slot, attempt(partial(self._memory.word, slot)))
        return next((copy for copy in copies if copy in named), copies[0])

    def _work_out_classes(self, key: int, mirrors: list[int]) -> None:
        """Finds the base and shift of class pointers, as those that make objects of what follows the mirrors."""
        layout, size_at = self.layout, self.structs.static(vm.MIRROR_WORDS)
        ends = (mirror + 8 * self._memory.u32(mirror + size_at) for mirror in mirrors)
        keys = Counter(attempt(partial(self._key, end + -end % self.alignment)) or key for end in ends)

        def explained(shift: int) -> tuple[int, int]:
            base = self._mirror_class - (key << shift)
            count = sum(count for other, count in keys.items() if base + (other << shift) in self.classes)
            return count if base >= 0 else -1, base & -base or 1 << 64

        if layout.narrow_klasses:
            layout.klass_shift = max(_KLASS_SHIFTS, key=explained)
            layout.klass_base = self._mirror_class - (key << layout.klass_shift)
        if layout.klass_base % 4096 or self.klass_of(mirrors[0]) != self._mirror_class:
            raise CorruptError("the way in which objects name their classes cannot be worked out")

    def _work_out_references(self, core: Core, mirrors: list[int]) -> None:
        """Finds the base and shift of references, as those that make objects of what the mirrors refer to."""
        layout, heap = self.layout, self.layout.heap
        fields = [one for one in self.fields.declared(self._mirror_class).values() if is_reference(one)]
        slots = (mirror + one.offset for mirror in mirrors for one in fields if not one.is_static)
        values = list({attempt(partial(self._memory.u32, slot)) or 0 for slot in slots} - {0})[:_SAMPLES]
        shift = self.alignment.bit_length() - 1
        # A base lies in a mapping of its own just below the heap, so that null cannot be read.
        starts = [one.start for one in core.mappings() if heap.start <= one.start <= mirrors[0]][:_MOST_BASES]

        def explained(way: tuple[int, int]) -> int:
            oops = (way[0] + (value << way[1]) for value in values)
            return sum(attempt(partial(self.klass_of, oop)) in self.classes for oop in oops if oop in heap)

        best = max([(0, 0), (0, shift), *((start, shift) for start in starts)], key=explained)
        layout.oop_base, layout.oop_shift = best
        layout.heap = range(heap.start, min(heap.stop, layout.oop_base + (1 << 32 + layout.oop_shift)))
        if 4 * explained(best) <= len(values) or mirrors[-1] not in layout.heap:
            raise CorruptError("the way in which references are compressed cannot be worked out")
