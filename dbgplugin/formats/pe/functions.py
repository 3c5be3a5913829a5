"""The x64 function table (.pdata), and the unwind codes that it points to (.xdata)."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from struct import Struct

from dbgplugin.formats.files import Read
from dbgplugin.formats.pe.headers import FUNCTIONS, Image, Span
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple

MAX_CHAIN = 32
_ENTRY = Struct("<III")
_CHAINED = 4  # among the flags


class Op(IntEnum):
    PUSH_NONVOL = 0
    ALLOC_LARGE = 1
    ALLOC_SMALL = 2
    SET_FPREG = 3
    SAVE_NONVOL = 4
    SAVE_NONVOL_FAR = 5
    EPILOG = 6
    SPARE = 7
    SAVE_XMM128 = 8
    SAVE_XMM128_FAR = 9
    PUSH_MACHFRAME = 10
    SAVE_MASK = 11  # Intel's own, for AVX-512's registers, as in the JDK's jsvml.dll


# How many more slots hold a code's amount, and its unit. Version 1 once saved half an xmm register with 6 and 7.
_OPERANDS = {
    Op.ALLOC_LARGE: (1, 8),
    Op.SAVE_NONVOL: (1, 8),
    Op.SAVE_NONVOL_FAR: (2, 1),
    Op.EPILOG: (1, 8),
    Op.SPARE: (2, 1),
    Op.SAVE_XMM128: (1, 16),
    Op.SAVE_XMM128_FAR: (2, 1),
    Op.SAVE_MASK: (1, 8),
}


class Entry(NamedTuple):
    """A function, or one part of it."""

    start: int
    end: int
    info: int


class Code(NamedTuple):
    """What one instruction of a prologue does."""

    done_at: int  # the offset of the next instruction
    op: Op
    register: int  # as instructions number it; for a machine frame, 1 if it has an error code
    amount: int  # the bytes allocated, or the offset at which the register is saved


class UnwindInfo(NamedTuple):
    entry: Entry
    version: int
    prologue_size: int
    frame_register: int  # 0 for none
    frame_offset: int
    codes: tuple[Code, ...]  # the last instruction's first
    epilogues: tuple[Span, ...]  # listed only by version 2
    parent: Entry | None  # the part whose whole prologue ran before this one


class Functions:
    """Searches the table by RVA. A function that leaves the stack and the saved registers alone need not be in it."""

    def __init__(self, image: Image, read: Read) -> None:
        self._read = read
        self._table = image.directory(FUNCTIONS) or Span(0, 0)
        self.count = self._table.size // _ENTRY.size

    def entry(self, index: int) -> Entry:
        return Entry(*_ENTRY.unpack(self._read(self._table.start + index * _ENTRY.size, _ENTRY.size)))

    def before(self, address: int) -> Entry | None:
        """Finds the last entry that starts at or before an address."""
        low, high, found = 0, self.count, None
        while low < high:
            middle = (low + high) // 2
            entry = self.entry(middle)
            if entry.end < entry.start or (found and entry.start < found.start):
                raise CorruptError("its function table is damaged")
            if entry.start <= address:
                low, found = middle + 1, entry
            else:
                high = middle
        return found

    def at(self, address: int) -> Entry | None:
        entry = self.before(address)
        if entry is None or address < entry.end:
            return entry
        # LLVM's entry for a function also spans the chained parts within it.
        enclosing = (info.entry for info in self.chain(entry)) if entry.start < entry.end else ()
        return next((outer for outer in enclosing if outer.start <= address < outer.end), None)

    def chain(self, entry: Entry) -> Iterator[UnwindInfo]:
        """Yields an entry's unwind information, then its parents'. The last is that of the function's start."""
        for _ in range(MAX_CHAIN):
            if entry.info & 1:  # it has no codes of its own, and points straight to another entry
                parent = Entry(*_ENTRY.unpack(self._read(entry.info - 1, _ENTRY.size)))
                info = UnwindInfo(entry, 1, 0, 0, 0, (), (), parent)
            else:
                info = self._info(entry)
            yield info
            if info.parent is None:
                return
            entry = info.parent
        raise CorruptError("its unwind information is chained in a circle")

    def _info(self, entry: Entry) -> UnwindInfo:
        first, prologue_size, count, frame = self._read(entry.info, 4)
        version = first & 7
        if version not in (1, 2):
            raise CorruptError(f"its unwind information has version {version}, and only 1 and 2 are known")
        slots = self._read(entry.info + 4, 2 * count) if count else b""
        listed = 0
        while version == 2 and listed < len(slots) and slots[listed + 1] & 15 == Op.EPILOG:
            listed += 2
        parent = None
        if first >> 3 & _CHAINED:
            parent = Entry(*_ENTRY.unpack(self._read(entry.info + 4 + 2 * (count + count % 2), _ENTRY.size)))
        codes, epilogues = tuple(_codes(slots[listed:])), tuple(_epilogues(slots[:listed], entry.end))
        return UnwindInfo(entry, version, prologue_size, frame & 15, 16 * (frame >> 4), codes, epilogues, parent)


def _codes(slots: bytes) -> Iterator[Code]:
    at = 0
    while at < len(slots):
        done_at, number, detail = slots[at], slots[at + 1] & 15, slots[at + 1] >> 4
        if number > Op.SAVE_MASK:
            raise CorruptError(f"the unwind code {number} is not known")
        op = Op(number)
        more, unit = (2, 1) if op is Op.ALLOC_LARGE and detail else _OPERANDS.get(op, (0, 0))
        operand, at = slots[at + 2 : at + 2 + 2 * more], at + 2 + 2 * more
        if at > len(slots):
            raise CorruptError("an unwind code is cut short")
        amount = 8 * detail + 8 if op is Op.ALLOC_SMALL else unit * int.from_bytes(operand, "little")
        yield Code(done_at, op, detail, amount)


def _epilogues(slots: bytes, end: int) -> Iterator[Span]:
    """Decodes the list of epilogues. The first slot has their size, and the others their distances from the end."""
    if slots and slots[1] >> 4 & 1:
        yield Span(end - slots[0], slots[0])
    for at in range(2, len(slots), 2):
        if distance := slots[at] | slots[at + 1] >> 4 << 8:
            yield Span(end - distance, slots[0])
