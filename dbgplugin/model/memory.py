"""Typed, cached reads of the target's memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from struct import Struct
from typing import Any, Protocol, TypeVar

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import CorruptError, ReadError, TargetError
from dbgplugin.model.stop_cache import StopCache

PAGE_SIZE = 4096
PAGE_SIZES = (1 << 12, 1 << 14, 1 << 16)  # that systems use
MAX_CACHED_PAGES = 2048
MAX_READ = 256 << 20
# What a slim core has in place of data. Zeros would pass for null; a word of these is a pointer to nowhere.
FILLER = b"\xa5"

_IN_PAGE = PAGE_SIZE - 1
_T = TypeVar("_T")


class Field(Protocol):
    def __call__(self, base: int = 0) -> int:
        """Reads its integer in the structure at `base`; one at a fixed address needs no base."""


class Memory:
    """Lives as long as the process; `now` is replaced whenever that has run.

    A subclass that has its own `read` sees every typed read there.
    """

    def __init__(self, arch: Arch, fetch: Callable[[int, int], bytes]) -> None:
        self.arch = arch
        self.word_size = arch.word_size
        self._fetch = fetch
        self.now = StopCache()
        self._pages: dict[int, bytes] = {}
        self._page_at = (self._pages if type(self).read is Memory.read else {}).get  # for reads that skip `read`
        self.has_filler = False
        self.can_do_without = False
        self._limit = 1 << 8 * arch.word_size
        self._word_code = "Q" if arch.word_size == 8 else "I"

    def layout(self, codes: str) -> Struct:
        """A Struct in the target's byte order, where `P` stands for a word."""
        return Struct(self.arch.byte_order + codes.replace("P", self._word_code))

    def forget(self) -> None:
        """Drops all that was read or worked out at the last stop, since the process has run."""
        self._pages.clear()
        self.now = StopCache()

    def lose(self, what: str, error: TargetError) -> None:
        """Has the report say once that `what` may be missing, and why."""
        self.now.lose(what, error)

    def or_lose(self, what: str, read: Callable[[], _T]) -> _T | None:
        """Reads a detail, or warns of its loss and gives None."""
        try:
            return read()
        except TargetError as error:
            self.lose(what, error)
            return None

    @contextmanager
    def if_at_hand(self) -> Iterator[None]:
        """Marks reads that are not worth another pause of a live JVM. They fail where the last one did not copy."""
        before, self.can_do_without = self.can_do_without, True
        try:
            yield
        finally:
            self.can_do_without = before

    def read(self, address: int, size: int) -> bytes:
        offset = address & _IN_PAGE
        if 0 < size <= PAGE_SIZE - offset:
            page = self._pages.get(address - offset)
            if page or (page is None and (page := self._load_page(address - offset))):
                return page[offset : offset + size]
        if not 0 <= size <= MAX_READ:
            raise CorruptError(f"a length of {size} bytes at {address:#x} is not believable")
        if not 0 <= address <= self._limit - size:
            raise ReadError.at(address % self._limit)
        return self._fetch(address, size) if size else b""

    def _load_page(self, start: int) -> bytes:
        try:
            page = self._fetch(start, PAGE_SIZE) if 0 <= start < self._limit else b""
        except ReadError:
            page = b""  # a slim or truncated core may still hold the part that is wanted
        if len(self._pages) >= MAX_CACHED_PAGES:
            self._pages.clear()
        self._pages[start] = page
        return page

    def skim(self, address: int, size: int) -> bytes:
        """Reads bytes that are only compared with others, to save work. `slim` expects no report to need their data."""
        return self.read(address, size)

    def vouch(self, address: int, size: int) -> None:
        """Declares checked metadata to be no user's data. That only spares `slim` the work of finding it out."""

    def is_filler(self, value: bytes | int) -> bool:
        """Whether a value that is about to be shown is only what a slim core has in its place."""
        if not self.has_filler:
            return False
        return 4 * FILLER in (value if isinstance(value, bytes) else (value % (1 << 64)).to_bytes(8, "big"))

    def unpack(self, layout: Struct, address: int) -> tuple[Any, ...]:
        page = self._page_at(address & -PAGE_SIZE)
        if page and (offset := address & _IN_PAGE) <= PAGE_SIZE - layout.size:
            return layout.unpack_from(page, offset)
        return layout.unpack(self.read(address, layout.size))

    def reader(self, code: str, offset: int = 0) -> Field:
        """Makes a reader of the integer that lies so far into a structure. Most of a walk's reads are these."""
        layout, page_at, read = self.layout(code), self._page_at, self.read
        unpack_from, size, last = layout.unpack_from, layout.size, PAGE_SIZE - layout.size

        def value_in(base: int = 0) -> Any:
            address = base + offset
            at = address & _IN_PAGE
            if at <= last and (page := page_at(address - at)):
                return unpack_from(page, at)[0]
            return unpack_from(read(address, size))[0]

        return value_in

    @cached_property
    def word(self) -> Field:
        return self.reader("P")

    def words(self, address: int, count: int) -> tuple[int, ...]:
        data = self.read(address, count * self.word_size)
        return self.layout(f"{count}P").unpack(data)

    @cached_property
    def u8(self) -> Field:
        return self.reader("B")

    @cached_property
    def u16(self) -> Field:
        return self.reader("H")

    @cached_property
    def u32(self) -> Field:
        return self.reader("I")

    @cached_property
    def i32(self) -> Field:
        return self.reader("i")

    @cached_property
    def u64(self) -> Field:
        return self.reader("Q")

    def c_string(self, address: int, limit: int = 1024) -> str:
        """Reads text up to its NUL, cut at `limit` bytes."""
        page, at = self._page_at(address & -PAGE_SIZE), address & _IN_PAGE
        if page and (stop := page.find(0, at, at + limit)) >= 0:
            return page[at:stop].decode("utf-8", "replace")
        # Aligned pieces never reach into a page that the string itself does not touch.
        data, end, _ = self.read(address, 64 - address % 64).partition(b"\0")
        while not end and len(data) < limit:
            piece, end, _ = self.read(address + len(data), 64).partition(b"\0")
            data += piece
        return data[:limit].decode(errors="replace")
