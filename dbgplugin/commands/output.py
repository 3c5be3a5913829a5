"""How a command is asked to show its result, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from dbgplugin.model.records import NamedTuple

INCOMPLETE = 1
UNUSABLE = 2


class Format:
    TEXT: Final = "text"
    JSTACK: Final = "jstack"
    JSON: Final = "json"
    EXPLANATION: Final = "explanation"  # the text of `explain`, which no flag asks for


class View(NamedTuple):
    format: str = Format.TEXT
    all: bool = False  # every thread, though a debugger has selected one
    group: bool = False
    compare: bool = False
    strict: bool = False


class Output(NamedTuple):
    """Text and an exit status. The text is made as it is read, and needs the target no longer."""

    text: Iterable[str]
    status: int = 0
