"""Hands a text to the reader of its kind, which finds the documents in it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

from dbgplugin.formats.files import FileVersion, file_version
from dbgplugin.inputs.kinds import KINDS, Kind, kinds_in
from dbgplugin.inputs.text import MAX_TEXT_SIZE, Text, TooLargeError
from dbgplugin.model.errors import InputError
from dbgplugin.model.kinds import Source
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Report

FULLEST_FIRST = (Source.CRASH_LOG, Source.APPLE_REPORT, Source.BACKTRACE, Source.KERNEL_LOG, Source.CONSOLE)
_USUAL_KINDS = 2
_SEARCHED_IN_LARGE_TEXT = 16 << 20  # only a saved report may be that large, after a debugger's own output


class Document(ABC):
    """One record of a crash or of a moment, such as a crash log. A text may hold several."""

    path: str
    source: Source | None = None  # of an account of a death, which others may add to
    is_reading = False  # of a JVM that ran on, so that several make a series

    @abstractmethod
    def report(self, search: FileSearch, environment: bool) -> Report:
        """Builds its report, not yet diagnosed. `environment` asks for the private parts too."""


class Part(NamedTuple):
    """A report, which need not be diagnosed yet, and the user's name for where it came from."""

    name: str
    report: Report
    earlier: tuple[Report, ...] = ()  # other deaths in the same text


def documents_in(path: str, kinds: tuple[Kind, ...] = KINDS) -> Sequence[Document]:
    """Reads a text as the first of these kinds that it is.

    It gives nothing for a text that has nothing to do with them, and raises InputError for one that cannot be used.
    """
    try:
        return _documents_in(path, kinds, file_version(path))
    except MemoryError:
        raise InputError(f"{path} needs more memory than this process may have", "raise `ulimit -v`") from None


@lru_cache(maxsize=1)  # triage asks for each of a container's logs in turn
def _documents_in(path: str, kinds: tuple[Kind, ...], version: FileVersion | None) -> Sequence[Document]:
    text, signed, too_large = Text(path), set(), False
    limit = _SEARCHED_IN_LARGE_TEXT if os.path.getsize(path) > MAX_TEXT_SIZE else MAX_TEXT_SIZE
    with_signs = [kind for kind in kinds if kind.signs]
    # Each sign costs a search of the whole text, so those of the usual kinds get a pass of their own.
    for group in (with_signs[:_USUAL_KINDS], with_signs[_USUAL_KINDS:]):
        pieces = text.pieces(limit)
        for kind in group:
            try:
                while kind not in signed and (piece := next(pieces, None)) is not None:
                    signed.update(kinds_in(piece, [other for other in group if other not in signed]))
            except TooLargeError:
                too_large = True
            if kind in signed and kind.reader and (documents := kind.read(text)):
                return tuple(documents)
    if too_large:
        raise TooLargeError.of(path, MAX_TEXT_SIZE)
    if text.problem:
        raise InputError(text.problem, "copy it again")
    if refused := next((kind for kind in kinds if kind in signed and not kind.reader), None):
        raise refused.refusal(path, "")
    return ()
