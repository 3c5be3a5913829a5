"""Turns a file into text, once and for every reader, a piece at a time so that its size costs no memory."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Iterator
from itertools import chain

from dbgplugin.formats.compression import Expansion
from dbgplugin.formats.streams import PIECE, as_file, peek
from dbgplugin.model.errors import InputError

MAX_TEXT_SIZE = 256 << 20
_LONGEST_LINE = 4 << 20  # a longer one is spread over several pieces
_COLOUR = r"\x1b\[[0-9;]{0,20}[mK]"


def decoded(head: bytes) -> str:
    """Decodes the first bytes of a file. A log that was rotated by copying starts with zeros."""
    head = head.lstrip(b"\0")
    return head.decode(json.detect_encoding(head), "replace")


def is_text(head: bytes) -> bool:
    """Tells text from other data. A few bytes may be wrong, and a power cut leaves a run of zeros."""
    text = decoded(head).rstrip("\0")
    return 20 * (text.count("\0") + text.count("\ufffd")) <= len(text)


def plain(text: str) -> str:
    """Removes colours and zeros."""
    return (re.sub(_COLOUR, "", text) if "\x1b" in text else text).replace("\0", "")


class TooLargeError(InputError):
    """A text is larger than the limit that it was read with."""

    @classmethod
    def of(cls, path: str, limit: int) -> TooLargeError:
        return cls(f"{path} is no core, and has more than {limit >> 20:,} MiB of text", "cut the crash out of it")


class Text:
    """The text of a plain or compressed file, which can be read again and again."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.problem: str | None = None  # with its compression, once it has been read to the end

    def pieces(self, limit: int = MAX_TEXT_SIZE) -> Iterator[str]:
        """Gives some whole lines at a time, each ended by a line feed alone, until `limit` bytes have been passed."""
        data = self._bytes(limit)
        first = next(filter(None, (piece.lstrip(b"\0") for piece in data)), b"")
        head, data = peek(chain([first], data), 4)
        file = io.TextIOWrapper(as_file(data), json.detect_encoding(head), "replace")
        while piece := file.read(PIECE):
            yield plain(piece + file.readline(_LONGEST_LINE))

    def check_size(self, limit: int = MAX_TEXT_SIZE) -> None:
        """Raises TooLargeError, without keeping any of the text."""
        if os.path.getsize(self.path) > limit:
            raise TooLargeError.of(self.path, limit)
        for _ in self._bytes(limit):
            pass

    def _bytes(self, limit: int) -> Iterator[bytes]:
        size = 0
        try:
            with open(self.path, "rb") as file:
                expansion = Expansion(file)
                for piece in expansion:
                    size += len(piece)
                    if size > limit:
                        raise TooLargeError.of(self.path, limit)
                    yield piece
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {error.strerror}", "check its permissions") from None
        self.problem = expansion.problem and f"{self.path} {expansion.problem}"
