"""Debug information that is kept apart from its module: by build-id, by link, embedded, or on a debuginfod server."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from dbgplugin.formats.elf.file import ElfFile
from dbgplugin.formats.files import File, from_bytes
from dbgplugin.model.errors import CorruptError, TargetError
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.locate import Locator, open_if_present, under_root
from dbgplugin.process.module import DELETED

MAX_EMBEDDED_SYMBOLS = 256 << 20
_DEBUG_FOLDER = "usr/lib/debug"


def find_debug_file(
    mapping: MemoryRange, build_id: str | None, image: ElfFile | None, locator: Locator, warn: Callable[[str], None]
) -> ElfFile | None:
    build_id = build_id or (image.build_id if image else None)
    link, checksum = _debug_link(image)
    for path in dict.fromkeys(_paths(mapping, build_id, image, link, locator)):
        file = open_if_present(path)
        if file is None or (image and path == image.path):
            continue
        with suppress(TargetError):
            found = ElfFile(path, file.read)
            if found.build_id == build_id if build_id else _checksum(file) == checksum:
                return found
            warn(f"{path} is not used: it is the debug information of a different build")
    if build_id and (file := locator.download(build_id, "debuginfo")):
        with suppress(TargetError):
            found = ElfFile(file.path, file.read)
            if found.build_id == build_id:
                return found
    return None


def _paths(
    mapping: MemoryRange, build_id: str | None, image: ElfFile | None, link: str | None, locator: Locator
) -> Iterator[str]:
    roots, folders = locator.roots(mapping), locator.folders()
    if build_id:
        by_id = f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
        yield from (under_root(folder, by_id) for folder in folders)
        yield from (under_root(root, f"{_DEBUG_FOLDER}/{by_id}") for root in (*folders, *roots))
    recorded_folder, name = os.path.split((mapping.path or "").removesuffix(DELETED))
    if "\0" in recorded_folder + name:
        return
    if image and link:
        beside = os.path.dirname(image.path)
        yield from (os.path.join(folder, link) for folder in (beside, f"{beside}/.debug", *folders))
        for folder in (recorded_folder, f"{_DEBUG_FOLDER}/{recorded_folder}"):
            yield from (under_root(root, f"{folder}/{link}") for root in roots)
    elif build_id:  # the link went with the file, so try the usual names
        yield from (os.path.join(folder, name + suffix) for folder in folders for suffix in (".debug", ".debuginfo"))


def _debug_link(image: ElfFile | None) -> tuple[str | None, int | None]:
    with suppress(TargetError):
        data = image.contents(".gnu_debuglink") if image else None
        if image and data and len(data) > 4:
            name = os.path.basename(os.fsdecode(data.partition(b"\0")[0]))
            return name, image.header.layout("I").unpack(data[-4:])[0]
    return None, None


def _checksum(file: File) -> int:
    from zlib import crc32

    checksum, step = 0, 1 << 20
    for offset in range(0, file.size, step):
        checksum = crc32(file.read(offset, min(step, file.size - offset)), checksum)
    return checksum


def embedded_symbols(image: ElfFile | None) -> ElfFile | None:
    """The small ELF file that Fedora and its relatives pack into .gnu_debugdata."""
    packed = image.contents(".gnu_debugdata") if image else None
    if image is None or packed is None:
        return None
    try:
        import lzma
    except ImportError:  # it is optional in a Python built from source
        return None
    name = f".gnu_debugdata of {image.path}"
    try:
        data = lzma.LZMADecompressor(memlimit=MAX_EMBEDDED_SYMBOLS).decompress(packed, MAX_EMBEDDED_SYMBOLS)
    except lzma.LZMAError as error:
        raise CorruptError(f"{name} is damaged: {error}") from error
    return ElfFile(name, from_bytes(name, data))
