"""A module's exported symbols, found as the dynamic linker finds them: by its hash table, in the target's memory."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from dbgplugin.formats.elf.headers import Header, Segment
from dbgplugin.formats.elf.symbols import Entry, EntryFormat, SymbolTable, string_at
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.memory import Memory

MAX_DYNAMIC_SYMBOLS = 2_000_000
MAX_HASH_CHAIN = 10_000
MAX_DYNAMIC_SIZE = 1 << 16
DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_DEBUG, DT_GNU_HASH = 4, 5, 6, 10, 21, 0x6FFFFEF5
DT_PLTRELSZ, DT_RELA, DT_PLTREL, DT_JMPREL = 2, 7, 20, 23


def parse_tags(header: Header, data: bytes) -> dict[int, int]:
    layout = header.layout("PP")
    rows = layout.iter_unpack(data[: len(data) - len(data) % layout.size])
    return dict(takewhile(lambda row: row[0], rows))


def read_tags(memory: Memory, header: Header, dynamic: Segment, bias: int) -> dict[int, int]:
    return parse_tags(header, memory.read(bias + dynamic.address, min(dynamic.file_size, MAX_DYNAMIC_SIZE)))


class DynamicSymbols:
    def __init__(self, memory: Memory, header: Header, tags: dict[int, int], bias: int, loaded: range) -> None:
        def address(tag: int) -> int:
            # glibc relocates these entries in place; musl, the vDSO and the file do not.
            value = tags.get(tag, 0)
            return value + bias if value and value not in loaded else value

        self._memory = memory
        self._header = header
        self._format = EntryFormat(header)
        self._symbols, self._strings = address(DT_SYMTAB), address(DT_STRTAB)
        self._gnu_hash, self._hash = address(DT_GNU_HASH), address(DT_HASH)
        self._strings_size = tags.get(DT_STRSZ, 0)
        self._imports = address(DT_JMPREL), tags.get(DT_PLTRELSZ, 0), tags.get(DT_PLTREL) == DT_RELA
        if not (self._symbols and self._strings and (self._gnu_hash or self._hash)):
            raise CorruptError("a library's dynamic section names no symbol table")

    def value_of(self, name: str) -> int | None:
        entry = self.entry_of(name)
        return None if entry is None else entry.value

    def entry_of(self, name: str) -> Entry | None:
        key = name.encode()
        for index in self._gnu_chain(key) if self._gnu_hash else self._sysv_chain(key):
            entry = self._entry(index)
            if entry.is_defined and self._name_at(entry.name) == name:
                return entry
        return None

    def imports(self) -> list[tuple[int, int]]:
        """Lists the slots through which stubs call other libraries: each one's linked address and symbol's index."""
        start, size, has_addend = self._imports
        layout, shift = self._header.layout("PPP" if has_addend else "PP"), 32 if self._header.word_size == 8 else 8
        count = min(size // layout.size, MAX_DYNAMIC_SYMBOLS) if start else 0
        return [(row[0], row[1] >> shift) for row in layout.iter_unpack(self._memory.read(start, count * layout.size))]

    def name_of(self, index: int) -> str:
        return self._name_at(self._entry(index).name)

    def _entry(self, index: int) -> Entry:
        return self._format.parse(self._memory.read(self._symbols + index * self._format.size, self._format.size))

    def table(self) -> SymbolTable:
        count = self._gnu_count() if self._gnu_hash else self._memory.u32(self._hash + 4)
        if count > MAX_DYNAMIC_SYMBOLS:
            raise CorruptError(f"a library exports more than {MAX_DYNAMIC_SYMBOLS} symbols")
        return SymbolTable(self._header, self._memory.read(self._symbols, count * self._format.size), self._name_at)

    def _name_at(self, offset: int) -> str:
        return string_at(lambda at, size: self._memory.read(self._strings + at, size), self._strings_size, offset)

    def _gnu_buckets(self) -> tuple[int, int, int]:
        """The address and number of the buckets, and the index of the first symbol that they lead to."""
        count, first, bloom_words = self._memory.unpack(self._memory.layout("III"), self._gnu_hash)
        if not 0 < count <= MAX_DYNAMIC_SYMBOLS:
            raise CorruptError("a library's hash table is damaged")
        return self._gnu_hash + 16 + bloom_words * self._header.word_size, count, first

    def _gnu_run(self, index: int) -> Iterator[tuple[int, int]]:
        """The index and hash of each symbol from this one to the end of its chain."""
        buckets, count, first = self._gnu_buckets()
        for at in range(index, index + MAX_HASH_CHAIN if index >= max(first, 1) else 0):
            stored = self._memory.u32(buckets + 4 * (count + at - first))
            yield at, stored
            if stored & 1:
                return

    def _gnu_chain(self, name: bytes) -> Iterator[int]:
        digest = 5381
        for byte in name:
            digest = (digest * 33 + byte) & 0xFFFFFFFF
        buckets, count, _ = self._gnu_buckets()
        run = self._gnu_run(self._memory.u32(buckets + 4 * (digest % count)))
        return (index for index, stored in run if stored | 1 == digest | 1)

    def _gnu_count(self) -> int:
        buckets, count, first = self._gnu_buckets()
        last_chain = max(self._memory.unpack(self._memory.layout(f"{count}I"), buckets))
        return max((index + 1 for index, _ in self._gnu_run(last_chain)), default=first)

    def _sysv_chain(self, name: bytes) -> Iterator[int]:
        digest = 0
        for byte in name:
            digest = (digest << 4) + byte
            digest = (digest ^ (digest & 0xF0000000) >> 24) & 0x0FFFFFFF
        count = self._memory.u32(self._hash)
        index = self._memory.u32(self._hash + 8 + 4 * (digest % count)) if count else 0
        for _ in range(MAX_HASH_CHAIN):
            if not index:
                return
            yield index
            index = self._memory.u32(self._hash + 8 + 4 * (count + index))
