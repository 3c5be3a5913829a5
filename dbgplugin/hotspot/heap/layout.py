"""Reads how this JVM lays out objects: their headers, the encoding of pointers, and the heap's bounds."""

from __future__ import annotations

from dbgplugin.hotspot.heap import zgc
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.flags import Flags
from dbgplugin.hotspot.layout.vmstructs import VmStructs


class Layout:
    """What the JVM fixes about objects when it starts."""

    def __init__(self, structs: VmStructs, flags: Flags) -> None:
        word = structs.memory.word_size
        self.narrow_oops = flags.is_on("UseCompressedOops")
        self.compact = flags.is_on("UseCompactObjectHeaders")
        # A JDK that has dropped this flag compresses class pointers always.
        self.narrow_klasses = word == 8 and flags.is_on("UseCompressedClassPointers", default=True)
        self._derive(structs)
        self.oop_base = structs.static(vm.OOP_BASE)
        self.oop_shift = structs.static(vm.OOP_SHIFT) & 63
        self.klass_base = structs.static(vm.KLASS_BASE)
        self.klass_shift = structs.static(vm.KLASS_SHIFT) & 63

        self.zgc: zgc.SingleGenerationZgc | zgc.GenerationalZgc | None = None
        if flags.is_on("UseZGC"):
            generational = structs.has(vm.GENERATIONAL_ZGC) and flags.is_on("ZGenerational", default=True)
            self.zgc = zgc.GenerationalZgc(structs) if generational else zgc.SingleGenerationZgc(structs)
            self.heap = self.zgc.addresses
        else:
            reserved = structs.static(vm.HEAP) + structs.offset(vm.HEAP_RESERVED)
            start = structs.field(vm.REGION_START)(reserved)
            self.heap = range(start, start + structs.field(vm.REGION_WORDS)(reserved) * word)
        self.moves_concurrently = bool(self.zgc) or flags.is_on("UseShenandoahGC")

    def _derive(self, structs: VmStructs) -> None:
        """Sets what follows from the three kinds of compression."""
        word = structs.memory.word_size
        self.reference_size = 4 if self.narrow_oops else word
        self.length_offset = word + (0 if self.compact else 4 if self.narrow_klasses else word)
        self.header_klass_shift = structs.constant(vm.HEADER_KLASS_SHIFT) & 63 if self.compact else 0
        is_half = self.narrow_klasses and not self.compact
        self.klass_bits = structs.memory.reader("I" if is_half else "P", 0 if self.compact else word)  # of a header
