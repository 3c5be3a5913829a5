"""Rebuilds the JVM's VMStructs tables from libjvm's file."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.dynamic import DynamicSymbols, parse_tags
from dbgplugin.formats.elf.file import ElfFile
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError, ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import Decoder, Flow
from dbgplugin.native.analysis.paths import Explorer, Path
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.locate import HOW_TO_SUPPLY

_LARGEST_DATA = 64 << 20
_MOST_INSTRUCTIONS = 1_000_000
_STRIDE = "gHotSpotVMStructEntryArrayStride"
_ANY_STACK = 1 << 62


class FreshData(Memory):
    """A 64-bit process's memory, with libjvm's variables as they were before the JVM started.

    The tables are right in it. What their static fields hold is not, until it is `put`.
    """

    def __init__(self, memory: Memory, library: ElfModule) -> None:
        super().__init__(memory.arch, self._overlaid)
        self._below, self._library = memory, library
        if (file := library.file) is None:
            raise ReadError(library.describe_need(), HOW_TO_SUPPLY)
        loads = [one for one in file.segments if one.type == elf.PT_LOAD and one.flags & elf.PF_W]
        low = min((one.address for one in loads), default=0)
        size = max((one.address + max(one.memory_size, one.file_size) for one in loads), default=0) - low
        if not 0 < size <= _LARGEST_DATA:
            raise CorruptError(f"the segments of {file.path} are not believable")
        self._start, self._data = library.bias + low, bytearray(size)
        for one in loads:
            self._data[one.address - low : one.address - low + one.file_size] = file.read(one.offset, one.file_size)
        for slot, value in self._relocations(file):
            self.put(library.bias + slot, "P", library.bias + value)
        # Not the library's own look-up: patchelf moves the names of symbols in among the variables.
        tags = parse_tags(file.header, file.contents(".dynamic") or b"")
        self._symbols = DynamicSymbols(self, file.header, tags, library.bias, range(0))
        self._construct(file)

    def tables(self) -> VmStructs:
        return VmStructs(self, self._address_of)

    def put(self, address: int, code: str, value: int) -> None:
        layout = self.layout(code)
        if 0 <= address - self._start <= len(self._data) - layout.size:
            layout.pack_into(self._data, address - self._start, value % (1 << 8 * layout.size))

    def _address_of(self, name: str) -> int | None:
        value = self._symbols.value_of(name)
        return value and value + self._library.bias

    def read(self, address: int, size: int) -> bytes:
        return self._overlaid(address, size)

    def _overlaid(self, address: int, size: int) -> bytes:
        at = address - self._start
        return (
            bytes(self._data[at : at + size]) if 0 <= at <= len(self._data) - size else self._below.read(address, size)
        )

    def _rows(self, file: ElfFile, section: str, codes: str) -> Iterator[tuple[int, ...]]:
        data, layout = file.contents(section) or b"", self.layout(codes)
        return layout.iter_unpack(data[: len(data) - len(data) % layout.size])

    def _relocations(self, file: ElfFile) -> Iterator[tuple[int, int]]:
        """Yields each pointer into the library itself: where it lies and where it leads, both as linked."""
        symbols = [0, *(value or None for (value,) in self._rows(file, ".dynsym", "8xQ8x"))]
        del symbols[1:2]  # a relative relocation names symbol 0
        for slot, info, addend in self._rows(file, ".rela.dyn", "QQq"):
            if info >> 32 < len(symbols) and (value := symbols[info >> 32]) is not None:
                yield slot, value + addend
        # Packed ones: an address, or a bitmap of the 63 words that follow the last.
        following = 0
        for (entry,) in self._rows(file, ".relr.dyn", "Q"):
            slots = [following + 8 * bit for bit in range(63) if entry >> bit + 1 & 1] if entry & 1 else [entry]
            following = following + 8 * 63 if entry & 1 else entry + 8
            yield from ((slot, self.word(self._library.bias + slot)) for slot in slots)

    def _construct(self, file: ElfFile) -> None:
        """Emulates the constructor of the tables: compilers leave the strides to it, and in most JDKs the offsets."""
        stride, decoder = self._address_of(_STRIDE), decoder_for(self.arch.name)
        section, self._budget = file.sections.get(".init_array"), _MOST_INSTRUCTIONS
        if not (stride and decoder and section) or self.word(stride):
            return
        # They are in the order of their files' names, and a stripped library does not say which is which.
        for function in reversed(self.words(self._library.bias + section.address, section.size // 8)):
            if self._budget > 0 and stride in (stores := self._stores_of(decoder, function)):
                for address, value in stores.items():
                    self.put(address, "P", value)
                return

    def _stores_of(self, decoder: Decoder, function: int) -> dict[int, int]:
        start = Path(self, function, {self.arch.sp: _ANY_STACK})
        explorer, paths = Explorer(decoder, start), dict[Path, None]()
        for path, instruction in explorer:
            paths[path] = None
            self._budget -= 1
            if instruction.flow is Flow.CALL:
                explorer.step_over(path, instruction)
            elif instruction.flow is Flow.JUMP and instruction.target is not None:
                explorer.follow(path, instruction.target)
        return {address: value for path in paths for address, value in path.stores.items() if value is not None}
