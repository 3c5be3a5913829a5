"""The mapped files of a core that does not list them, from the dynamic linker's own list."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.dynamic import DT_DEBUG, read_tags
from dbgplugin.formats.elf.file import ElfFile
from dbgplugin.formats.files import File, Read
from dbgplugin.model import host
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import TargetError
from dbgplugin.model.memory import PAGE_SIZE, Memory
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.elf_module import Headers, read_loaded_headers
from dbgplugin.process.locate import Locator, open_if_present

MAX_LINK_MAP = 20_000
_AT_PHDR, _AT_ENTRY, _AT_EXECFN = 3, 9, 31
_PATH_MAX = 4096
_DT_MIPS_RLD_MAP_REL = 0x70000035


class _Loaded(NamedTuple):
    bias: int
    path: str
    dynamic: int


def mapped_files(
    arch: Arch, read: Read, auxv: Mapping[int, int], search: FileSearch, warn: Callable[[str], None]
) -> list[MemoryRange]:
    memory, locator = Memory(arch, read), Locator(search, warn)
    program = _program(memory, auxv, locator)
    if program is None:
        cause = f"{search.exe} is not its program" if search.exe else "its program was not found"
        warn(f"the core does not list its files, and {cause}; name the program with --exe and its root with --sysroot")
        return []
    path, headers, bias = program
    ranges = list(_ranges(path, headers, bias))
    try:
        for library in islice(
            _libraries(memory, headers, bias, partial(_stored, locator, path, headers)), MAX_LINK_MAP
        ):
            ranges += _library_ranges(memory, locator, library)
    except TargetError as error:
        warn(f"some libraries are unknown, because the dynamic linker's list is damaged: {error}")
    return sorted(set(ranges), key=lambda mapping: mapping.start)


def _program(memory: Memory, auxv: Mapping[int, int], locator: Locator) -> tuple[str, Headers, int] | None:
    entry, segments_at = auxv.get(_AT_ENTRY, 0), auxv.get(_AT_PHDR, 0)
    path = locator.search.exe or "program"
    if not locator.search.exe:
        with suppress(TargetError):
            path = memory.c_string(auxv.get(_AT_EXECFN, 0), _PATH_MAX)
    for headers in _known_headers(memory, segments_at & -PAGE_SIZE, _program_files(locator, path)):
        bias = entry - headers.header.entry
        if bias + headers.linked_start + headers.header.segments_at == segments_at:
            return path, headers, bias
    return None


def _program_files(locator: Locator, path: str) -> Iterator[File]:
    return filter(None, [open_if_present(path)]) if locator.search.exe else _candidates(locator, path)


def _stored(locator: Locator, path: str, program: Headers, kind: int) -> bytes:
    """The start of one of the program's constant segments, whose pages may be left out."""
    segment = program.segment(kind)
    for file in _program_files(locator, path):
        with suppress(TargetError):
            if segment and ElfFile(file.path, file.read).segments == program.segments:
                return file.read(segment.offset, min(segment.file_size, _PATH_MAX))
    return b""


def _list_head(memory: Memory, program: Headers, bias: int, stored: Callable[[int], bytes]) -> int | None:
    """The address of r_debug. On MIPS the dynamic section is constant, and says where a pointer to it is."""
    dynamic = program.segment(elf.PT_DYNAMIC)
    if dynamic is None:
        return None
    if program.header.machine != elf.EM_MIPS:
        return read_tags(memory, program.header, dynamic, bias).get(DT_DEBUG)
    data, row = stored(elf.PT_DYNAMIC), memory.layout("PP")
    for at in range(0, len(data) - row.size + 1, row.size):
        tag, distance = row.unpack_from(data, at)
        if tag == _DT_MIPS_RLD_MAP_REL:
            return memory.word(bias + dynamic.address + at + distance)
    return None


def _libraries(memory: Memory, program: Headers, bias: int, stored: Callable[[int], bytes]) -> Iterator[_Loaded]:
    r_debug = _list_head(memory, program, bias, stored)
    linker = host.decode_path(stored(elf.PT_INTERP).partition(b"\0")[0]) or "ld.so"
    node = memory.word(r_debug + memory.word_size) if r_debug else 0
    seen: set[int] = set()
    while node and node not in seen:
        is_program = not seen
        seen.add(node)
        library_bias, name_at, dynamic_at, node = memory.words(node, 4)
        try:
            path = memory.c_string(name_at, _PATH_MAX)
        except TargetError:
            path = linker
        if path and not is_program and not path.startswith("linux-vdso"):
            yield _Loaded(library_bias, posixpath.normpath(path), dynamic_at)


def _library_ranges(memory: Memory, locator: Locator, library: _Loaded) -> Iterator[MemoryRange]:
    for headers in _known_headers(memory, library.bias, _candidates(locator, library.path)):
        dynamic = headers.segment(elf.PT_DYNAMIC)
        if dynamic and library.bias + dynamic.address == library.dynamic:
            return _ranges(library.path, headers, library.bias)
    # Enough to name frames by module, and to say which file is needed. The code comes before the dynamic section.
    known = 0 < library.dynamic - library.bias < 1 << 32
    return iter([MemoryRange(library.bias, library.dynamic, library.path, 0, True)] if known else [])


def _candidates(locator: Locator, path: str) -> Iterator[File]:
    return locator.candidates(MemoryRange(0, 0, path))


def _known_headers(memory: Memory, start: int, files: Iterator[File]) -> Iterator[Headers]:
    if held := read_loaded_headers(memory.read, start):
        yield held
    for file in files:
        with suppress(TargetError):
            image = ElfFile(file.path, file.read)
            headers = Headers(image.header, image.segments)
            if headers.loads and image.header.machine == memory.arch.elf_machine:
                yield headers


def _ranges(path: str, headers: Headers, bias: int) -> Iterator[MemoryRange]:
    for load in headers.loads:
        slack = load.offset if load is headers.loads[0] else load.address % PAGE_SIZE
        end = bias + load.address + load.file_size
        end += -end % PAGE_SIZE
        yield MemoryRange(bias + load.address - slack, end, path, load.offset - slack, bool(load.flags & elf.PF_X))
