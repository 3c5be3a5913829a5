"""A module's source lines and inlined calls, from whichever file has its DWARF."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from dbgplugin.formats.dwarf.lines import LineFinder
from dbgplugin.formats.structures import DebugFile, Section
from dbgplugin.model.debug_info import InlinedCall
from dbgplugin.model.errors import ReadError
from dbgplugin.model.patterns import lazy_pattern

if TYPE_CHECKING:
    from dbgplugin.formats.dwarf.inlines import InlineFinder

CHEAP_DEBUG_INFO = 1 << 20
_MAY_DEFINE_INLINED_CALL = lazy_pattern(rb"\x1d[\0\1]")  # in .debug_abbrev: the tag, and whether it has children


class Sources:
    """Finds a module's lines and inlined calls, by the linker's addresses."""

    def __init__(self, image: DebugFile, table: Section, find_shared: Callable[[], DebugFile | None]) -> None:
        self._image = image
        self._find_shared = find_shared
        self.lines = LineFinder(image, table)

    @cached_property
    def is_small(self) -> bool:
        section = self._image.section(".debug_info")
        return section is not None and section.size <= CHEAP_DEBUG_INFO

    def inlines_at(self, address: int) -> tuple[InlinedCall, ...]:
        return self._inlines.at(address) if self._inlines else ()

    @cached_property
    def _inlines(self) -> InlineFinder | None:
        """The finder of inlined calls, if there are any: importing pyelftools takes a third as long as a whole walk."""
        image, kinds = self._image, self._image.section(".debug_abbrev")
        if kinds is None or image.section(".debug_info") is None:
            raise ReadError(f"{image.path} has no .debug_info")
        is_whole = self.is_small and not image.section(".debug_addr")  # which the skeleton of split DWARF has
        if is_whole and not _MAY_DEFINE_INLINED_CALL.search(kinds.read(0, min(kinds.size, CHEAP_DEBUG_INFO))):
            return None
        try:
            from dbgplugin.formats.dwarf.inlines import InlineFinder
        except ModuleNotFoundError as error:  # in a debugger that cannot find our dependencies
            raise ReadError(str(error)) from error
        return InlineFinder(image, self._find_shared(), self.lines)
