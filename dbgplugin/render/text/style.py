"""Fits text to a terminal: colours by what they mean, and lines no wider than it is."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Final

from dbgplugin.model.patterns import lazy_pattern

_COLOUR = lazy_pattern(r"\x1b\[[\d;]*m")
# What no line ends within, and the space after it.
_WORD = lazy_pattern(
    r"((?:\x1b\[[\d;]*m"
    r"|#\d+ |\btid |\bat (?=0x)"  # a frame's number stays with its name, and an id or address with its word
    r'|\[[^][]{,24}]|\([^()]{,24}\)|"\w[^"]{,24}"'  # a short mark, place or name stays whole
    r"| (?=(?:\x1b\[[\d;]*m)?[(\[])"  # a place or a kind stays with what it belongs to
    r"|[^ ])*) "
)
_WIDTH_OF_A_FILE = 120
_NARROWEST = 60


class Role:
    HEADING: Final = "1"
    FAINT: Final = "2"
    BAD: Final = "1;31"
    JAVA: Final = "32"
    DOUBT: Final = "33"
    GENERATED: Final = "35"
    NATIVE: Final = "36"


class Style:
    def __init__(self, terminal: bool = False) -> None:
        self._coloured = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def paint(self, role: str, text: str) -> str:
        return f"\x1b[{role}m{text}\x1b[0m" if self._coloured and text else text

    @property
    def width(self) -> int:
        from shutil import get_terminal_size

        return max(get_terminal_size((_WIDTH_OF_A_FILE, 0)).columns, _NARROWEST)

    def wrapped(self, label: str, text: str, indent: int | None = None) -> Iterator[str]:
        """Breaks text at its spaces into lines that hang under its label. Unlike textwrap, it counts no colours."""
        width, used = self.width, _length(label)
        line, margin, is_empty = label, used if indent is None else indent, True
        for word in _WORD.findall(f"{text} "):
            size = _length(word)
            if not is_empty and used + 1 + size > width:
                yield line + "\n"
                line, used, is_empty = " " * margin, margin, True
            line += word if is_empty else f" {word}"
            used += size if is_empty else size + 1
            is_empty = False
        yield line + "\n"


def _length(text: str) -> int:
    return len(_COLOUR.sub("", text) if "\x1b" in text else text)
