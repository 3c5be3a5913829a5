"""Terminal colours, by what they mean."""

from __future__ import annotations

import os
from typing import Final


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
