"""Does dyld's work, from LLVM's account of each file, so that nothing here relies on the reader under test."""

import re
from pathlib import Path
from typing import NamedTuple

from tests.support.darwin import jdks

_MH_DYLIB_IN_CACHE = 0x80000000
_SHARED_LINKEDIT = 0x1_E000_0000
_FIXUP = re.compile(r"^__\S+ +\S+ +(0x\w+) +(?:pointer *(-?\d+)?)?(.*)", re.MULTILINE)


class Image(NamedTuple):
    path: str  # as the process knows it
    file: Path
    start: int
    slide: int
    segments: list  # (name, address, size)
    exports: dict


class Loader:
    def __init__(self, memory):
        self._memory = memory
        self._next = {False: 0x1_0200_0000, True: 0x1_8000_0000}
        self._linkedit = memory.add_arena(_SHARED_LINKEDIT, 1 << 20, "r")
        self.images = []
        self.exports = {}
        self.initializers = []
        self.thread_variables = b""

    def load(self, file, cached_as=None):
        """`cached_as` is the path of a library in the shared cache, which has no file or __LINKEDIT of its own."""
        data, segments = file.read_bytes(), jdks.segments(file)
        start = self._next[bool(cached_as)]
        slide, placed = start - segments[0][1], []
        for name, linked, size, offset, file_size, rights in segments:
            address = linked + slide
            if cached_as and name == "__LINKEDIT":
                address, self._linkedit.free = self._linkedit.free, self._linkedit.free + size
                self._memory.pack("Q", start + data.index(b"__LINKEDIT") + 16, address - slide)
                self._memory.pack("I", start + 24, self._memory.unpack("I", start + 24)[0] | _MH_DYLIB_IN_CACHE)
            else:
                self._next[bool(cached_as)] = self._memory.add_arena(address, size, rights).end + (1 << 16)
            self._memory.write(address, data[offset : offset + file_size])
            placed.append((name, address, size))
        exports = {name: linked + slide for name, linked in jdks.symbols(file, "--extern-only").items()}
        self.exports = exports | self.exports
        self.images.append(Image(cached_as or str(file), file, start, slide, placed, exports))
        return self.images[-1]

    def link(self, image):
        memory, slide = self._memory, image.slide
        for linked, _, _ in _FIXUP.findall(jdks.llvm("objdump", "--macho", "--rebase", image.file)):
            memory.pack("Q", int(linked, 16) + slide, memory.word(int(linked, 16) + slide) + slide)
        bindings = jdks.llvm("objdump", "--macho", "--bind", "--lazy-bind", "--weak-bind", image.file)
        for linked, addend, rest in _FIXUP.findall(bindings):
            if target := self.exports.get(rest.removesuffix(" (weak_import)").split()[-1]):
                memory.pack("Q", int(linked, 16) + slide, target + int(addend or 0))
        sections = jdks.sections(image.file)
        if "__thread_data" in sections:  # only libjvm has any
            self.thread_variables = memory.read(sections["__thread_data"][0] + slide, sections["__thread_data"][1])
        address, size = sections.get("__mod_init_func", (0, 0))
        self.initializers += [memory.word(at + slide) for at in range(address, address + size, 8)]
        return image

    def open(self, file):
        return next((image for image in self.images if image.file == file), None) or self.link(self.load(file))

    def image_at(self, address):
        return next((i for i in self.images if any(0 <= address - at < size for _, at, size in i.segments)), None)
