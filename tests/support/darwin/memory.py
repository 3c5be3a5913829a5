"""The emulated process's address space. It is this process's own memory, so Python reads it without a copy."""

import ctypes
import mmap
import struct
from bisect import bisect_right, insort

_MAP_NORESERVE = 0x4000
_ROOM_TO_GROW = 1 << 30
_RIGHTS = {"r": 1, "w": 2, "x": 4}


class Arena:
    """Addresses are handed out upwards and never reused. Protection is not enforced within an arena."""

    def __init__(self, emulator, start, size, rights):
        self.start = self.free = start
        self.end = start + size
        self.rights = sum(_RIGHTS.get(letter, 0) for letter in rights)
        self.data = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        emulator.mem_map_ptr(start, size, self.rights, ctypes.addressof(ctypes.c_char.from_buffer(self.data)))


class AddressSpace:
    def __init__(self, emulator, page_size):
        self._emulator = emulator
        self.page_size = page_size
        self.arenas = {}
        self._starts = []
        self._data = self.add_arena(0x7_0000_0000, 48 << 30, "rw")
        self._generated_code = self.add_arena(0x2_8000_0000, 1 << 29, "rwx")
        self.mapped = {}  # the size of each anonymous mapping

    def add_arena(self, start, size, rights):
        insort(self._starts, start)
        arena = self.arenas[start] = Arena(self._emulator, start, self.whole_pages(size), rights)
        return arena

    def whole_pages(self, size):
        return -(-size // self.page_size) * self.page_size

    def allocate(self, size, executable=False, hint=0):
        arena = self._generated_code if executable else self._data
        size = self.whole_pages(size)
        if not arena.free + _ROOM_TO_GROW <= hint <= arena.end - size or self._overlapping(hint, size):
            while taken := self._overlapping(arena.free, size):
                arena.free = sum(taken[0])
            hint, arena.free = arena.free, arena.free + size
            assert arena.free <= arena.end, "the emulated process is out of addresses"
        self.mapped[hint] = size
        return hint

    def _overlapping(self, address, size):
        return [(start, length) for start, length in self.mapped.items() if -length < start - address < size]

    def release(self, address, size):
        end = address + self.whole_pages(size)
        for start, length in self._overlapping(address, end - address):
            del self.mapped[start]
            parts = {start: address - start, end: start + length - end}
            self.mapped.update({at: left for at, left in parts.items() if left > 0})

    def arena_at(self, address):
        return self.arenas[self._starts[bisect_right(self._starts, address) - 1]]

    def read(self, address, size):
        arena = self.arena_at(address)
        return arena.data[address - arena.start : address - arena.start + size] if address >= arena.start else b""

    def write(self, address, data):
        arena = self.arena_at(address)
        arena.data[address - arena.start : address - arena.start + len(data)] = data

    def unpack(self, layout, address):
        return struct.unpack("<" + layout, self.read(address, struct.calcsize("<" + layout)))

    def pack(self, layout, address, *values):
        self.write(address, struct.pack("<" + layout, *values))

    def word(self, address):
        return self.unpack("Q", address)[0]

    def text(self, address):
        arena = self.arena_at(address)
        offset = address - arena.start
        return arena.data[offset : arena.data.find(b"\0", offset)].decode("latin-1")

    def put_text(self, address, text):
        self.write(address, text.encode("latin-1") + b"\0")
        return address

    def new_text(self, text):
        return self.put_text(self.allocate(len(text) + 1), text)
