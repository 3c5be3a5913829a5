"""Debug information that is kept apart from its module: by build-id, by link, embedded, or on a debuginfod server."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from zlib import crc32

from dbgplugin.formats.elf.file import ElfFile
from dbgplugin.formats.files import File, from_bytes
from dbgplugin.model import host
from dbgplugin.model.errors import CorruptError, ReadError, TargetError, attempt
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.locate import HOW_TO_SUPPLY, Locator, open_if_present, under_root
from dbgplugin.process.module import DELETED

MAX_EMBEDDED_SYMBOLS = 256 << 20
_DEBUG_FOLDER = "usr/lib/debug"


def find_debug_file(
    mapping: MemoryRange, build_id: str | None, image: ElfFile | None, locator: Locator, warn: Callable[[str], None]
) -> ElfFile | None:
    build_id = build_id or (image.build_id if image else None)
    link, checksum = _debug_link(image)
    names_only = None
    for path in dict.fromkeys(_paths(mapping, build_id, image, link, locator)):
        file = open_if_present(path)
        if file is None or (image and path == image.path):
            continue
        if found := _opened(file, warn):
            if found.build_id == build_id if build_id else attempt(partial(checksum_of, file)) == checksum:
                if ".debug_info" in found.sections or ".debug_line" in found.sections:
                    return found
                names_only = names_only or found
            else:
                warn(f"{path} is not used: it is the debug information of a different build")
    if build_id is None:
        return names_only
    # Loose files of this build may be stripped copies of the library, as well.
    for found in _of_build(build_id, map(open_if_present, locator.with_build_id(build_id)), warn):
        if ".debug_info" in found.sections:
            return found
        names_only = names_only or (found if ".symtab" in found.sections else None)
    return names_only or next(_of_build(build_id, [locator.download(build_id, "debuginfo")], warn), None)


def _of_build(build_id: str, files: Iterable[File | None], warn: Callable[[str], None]) -> Iterator[ElfFile]:
    images = (_opened(file, warn) for file in files if file)
    return (image for image in images if image and image.build_id == build_id)


def _opened(file: File, warn: Callable[[str], None]) -> ElfFile | None:
    try:
        image = ElfFile(file.path, file.read)
        problem = image.sections_damage
    except TargetError as error:
        problem = str(error)
    if problem is None:
        return image
    warn(f"{file.path} is not used as debug information: {problem}")
    return None


def find_shared_file(
    image: ElfFile, mapping: MemoryRange, locator: Locator, warn: Callable[[str], None]
) -> ElfFile | None:
    """The file into which dwz has moved what several debug files have in common. None if there is no such link."""
    link, standard_link = image.contents(".gnu_debugaltlink"), image.contents(".debug_sup")
    if not link and not standard_link:
        return None
    name, _, identity = (link or (standard_link or b"")[3:]).partition(b"\0")
    recorded = host.decode_path(name)
    paths = [host.join(os.path.dirname(os.path.realpath(image.path)), recorded)]
    paths += [under_root(root, recorded) for root in (*locator.folders(), *locator.roots(mapping))]
    paths += [host.join(folder, os.path.basename(recorded)) for folder in locator.folders()]
    if link:
        build_id = identity.hex()
        paths += [*_paths_by_id(mapping, build_id, locator), *locator.with_build_id(build_id)]
        files = chain(map(open_if_present, paths), map(locator.download, [build_id], ["debuginfo"]))
        found = next(_of_build(build_id, files, warn), None)
    else:  # DWARF 5's link, whose checksum the other file repeats
        images = filter(None, (_opened(file, warn) for file in map(open_if_present, paths) if file))
        found = next(
            (one for one in images if one.contents(".debug_sup") == (standard_link or b"")[:2] + b"\1\0" + identity),
            None,
        )
    if found is None:
        raise ReadError(f"{recorded}, which holds part of its debug information, was not found", HOW_TO_SUPPLY)
    return found


def _paths_by_id(mapping: MemoryRange, build_id: str, locator: Locator) -> Iterator[str]:
    by_id = f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
    yield from (under_root(folder, by_id) for folder in locator.folders())
    yield from (under_root(root, f"{_DEBUG_FOLDER}/{by_id}") for root in (*locator.folders(), *locator.roots(mapping)))


def _paths(
    mapping: MemoryRange, build_id: str | None, image: ElfFile | None, link: str | None, locator: Locator
) -> Iterator[str]:
    roots, folders = locator.roots(mapping), locator.folders()
    if build_id:
        yield from _paths_by_id(mapping, build_id, locator)
    recorded_folder, name = posixpath.split((mapping.path or "").removesuffix(DELETED))
    if "\0" in recorded_folder + name:
        return
    if image and link:
        beside = os.path.dirname(image.path)
        yield from (host.join(folder, link) for folder in (beside, f"{beside}/.debug", *folders))
        for folder in (recorded_folder, f"{_DEBUG_FOLDER}/{recorded_folder}"):
            yield from (under_root(root, f"{folder}/{link}") for root in roots)
    elif build_id:  # the link went with the file, so try the usual names
        yield from (host.join(folder, name + suffix) for folder in folders for suffix in (".debug", ".debuginfo"))


def _debug_link(image: ElfFile | None) -> tuple[str | None, int | None]:
    with suppress(TargetError):
        data = image.contents(".gnu_debuglink") if image else None
        if image and data and len(data) > 4:
            name = os.path.basename(host.decode_path(data.partition(b"\0")[0]))
            return name, image.header.layout("I").unpack(data[-4:])[0]
    return None, None


def checksum_of(file: File) -> int:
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
        raise ReadError("this Python cannot expand .gnu_debugdata", "use one that has the module lzma") from None
    name = f".gnu_debugdata of {image.path}"
    try:
        data = lzma.LZMADecompressor(memlimit=MAX_EMBEDDED_SYMBOLS).decompress(packed, MAX_EMBEDDED_SYMBOLS)
    except lzma.LZMAError as error:
        raise CorruptError(f"{name} is damaged: {error}") from error
    return ElfFile(name, from_bytes(name, data))
