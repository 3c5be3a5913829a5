"""The images of a macOS process, from dyld's own list in its memory. A core from the kernel has no other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from struct import Struct

from dbgplugin.formats.files import Read
from dbgplugin.formats.macho.core import MAX_IMAGES, MAX_PATH, ListedImage
from dbgplugin.formats.macho.headers import MH_DYLINKER, Image, kind_of, reader_from
from dbgplugin.model import host
from dbgplugin.model.errors import CorruptError, TargetError, attempt
from dbgplugin.model.memory import PAGE_SIZE

_CACHE_MAGIC = b"dyld_v1"
_CACHE = Struct("<16xI100xQ")  # where its table of mappings is, and where its own dyld was linked
_ALL_IMAGE_INFOS = Struct("<4xIQ")  # how many, and where
_IMAGE_INFO = Struct("<QQ8x")  # the header, and the path
_DYLD = "/usr/lib/dyld"


def loaded_images(read: Read, starts: Iterable[int]) -> list[ListedImage]:
    """Reads dyld's list of images, given the `starts` of the process's mappings.

    Empty if no list is found, as while dyld is changing it.
    """
    lists = (attempt(partial(_list_of, read, header)) for header in _dylds(read, starts))
    return max(filter(None, lists), key=len, default=[])


def mapped_images(read: Read, starts: Iterable[int]) -> Iterator[ListedImage]:
    """Finds, for want of a list, the images that begin a mapping, which the system's own libraries do not."""
    for start in starts:
        if image := attempt(partial(Image, reader_from(read, start))):
            yield ListedImage(image.install_name, start)


def _dylds(read: Read, starts: Iterable[int]) -> Iterator[int]:
    """Yields each dyld's header. From macOS 13, the one that the kernel loaded hands over to the shared cache's."""
    for start in starts:
        with suppress(TargetError):
            head = read(start, _CACHE.size)
            if kind_of(head) == MH_DYLINKER:
                yield start
            elif head.startswith(_CACHE_MAGIC):
                mappings, linked = _CACHE.unpack(head)
                header = linked + start - int.from_bytes(read(start + mappings, 8), "little")
                if linked and kind_of(read(header, _CACHE.size)) == MH_DYLINKER:
                    yield header


def _list_of(read: Read, header: int) -> list[ListedImage]:
    dyld = Image(reader_from(read, header))
    infos = dyld.data_sections.get("__all_image_info")
    if infos is None:
        return []
    count, array = _ALL_IMAGE_INFOS.unpack(read(infos + header - dyld.text.address, _ALL_IMAGE_INFOS.size))
    if count > MAX_IMAGES:
        raise CorruptError("dyld's list of images is not believable")
    rows = _IMAGE_INFO.iter_unpack(read(array, count * _IMAGE_INFO.size))
    images = [ListedImage(attempt(partial(_path, read, name)), start) for start, name in rows]
    return images and [*images, ListedImage(_DYLD, header)]


def _path(read: Read, address: int) -> str:
    text = read(address, min(MAX_PATH, PAGE_SIZE - address % PAGE_SIZE))
    if b"\0" not in text and len(text) < MAX_PATH:
        text += read(address + len(text), MAX_PATH - len(text))
    return host.decode_path(text.partition(b"\0")[0])
