"""Keeps text from the target from acting on a terminal or reordering what is around it."""

from __future__ import annotations

import re

# C0 and C1 controls, bidirectional controls, line and paragraph separators, and lone surrogates.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """The text on one line, with each unsafe character spelled as Python would escape it."""
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), text)
