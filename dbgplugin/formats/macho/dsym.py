"""The file in a dSYM bundle, which holds an image's DWARF and all of its symbols."""

from __future__ import annotations

from dbgplugin.formats.files import Read
from dbgplugin.formats.macho.headers import Image
from dbgplugin.formats.macho.symbols import LinkEdit
from dbgplugin.formats.structures import Section
from dbgplugin.model.errors import ReadError

_LONGEST_SECTION_NAME = 16


class Dsym:
    byte_order, word_size = "<", 8

    def __init__(self, path: str, read: Read, image: Image) -> None:
        self.path = path
        self.uuid = image.uuid
        self.symbols = LinkEdit(image, read)
        self._read, self._image = read, image

    def section(self, name: str) -> Section | None:
        found = self._image.debug_sections.get(name.replace(".", "__")[:_LONGEST_SECTION_NAME])
        if found is None:
            return None

        def read(offset: int, size: int) -> bytes:
            if not 0 <= offset <= offset + size <= found.size:
                raise ReadError(f"{name} of {self.path} ends before offset {offset + size:#x}")
            return self._read(found.start + offset, size)

        return Section(0, found.size, read)
