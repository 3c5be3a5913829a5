"""Judges a bad pointer by its value alone, in the same way for a process and for a crash log."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence
from dbgplugin.model.target import SI_KERNEL, MemoryRange

NEVER_MAPPED = 1 << 16
_TEXT = lazy_pattern(rb"[ -~\t\n\r]+|\0?(?:[ -~]\0){2,}")
_SMALLEST_HALF = 1 << 20  # less is more likely a size or an index
_BEFORE, _AFTER = 64, 4096  # how far from a pointer C code first reads


def bad_pointer(code: int | None, address: int | None, evidence: Evidence) -> int | None:
    """Gives the pointer that a fault went through, or else the address that it went to."""
    return evidence.pointer if code == SI_KERNEL or evidence.pointer is not None else address


def is_text(word: int) -> bool:
    """Whether a 64-bit word is made of text. Its low byte may have lost a tag, or had an offset added."""
    return is_printable((word % (1 << 64)).to_bytes(8, "little")[1:])


def without_text(crash: Crash, is_filler: Callable[[int], bool] = lambda word: False) -> Crash:
    """Leaves out the registers that hold text, as they do in the middle of a copy. It may be a secret."""
    values = crash.registers or {}
    withheld = tuple(name for name, word in values.items() if is_text(word) or is_filler(word))
    shown = {name: word for name, word in values.items() if name not in withheld}
    return replace(crash, registers=shown, withheld=withheld) if withheld else crash


def is_printable(data: bytes) -> bool:
    """Whether bytes are ASCII text, be it in UTF-16."""
    return bool(_TEXT.fullmatch(data))


def is_same_in_32_bits(pointer: int, value: int) -> bool:
    """Whether a pointer is an int, widened with or without its sign, or close to it."""
    low = value & 0xFFFFFFFF
    widened = (low, (low - (1 << 32)) % (1 << 64))
    return _is_half(low) and any(-_BEFORE <= pointer - whole < _AFTER for whole in widened)


def is_low_half(pointer: int | None, mappings: Iterable[MemoryRange]) -> bool:
    """Whether a pointer has only 32 bits, which are the low ones of an address in writable memory."""
    if pointer is None or not is_same_in_32_bits(pointer, pointer):
        return False
    writable = (mapping for mapping in mappings if mapping.start >> 32 and "w" in (mapping.permissions or ""))
    return any((pointer - mapping.start) % (1 << 32) < mapping.end - mapping.start for mapping in writable)


def _is_half(low: int) -> bool:
    return _SMALLEST_HALF <= low < (1 << 32) - _SMALLEST_HALF
