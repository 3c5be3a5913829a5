"""Bounds and checks the message that a runtime leaves as it ends a process."""

from __future__ import annotations

from dbgplugin.model.patterns import lazy_pattern

MAX_TEXT = 2000
_CONTROLS = lazy_pattern("[\0-\x08\x0e-\x1a\x1c-\x1f\x7f\ufffd]")


def is_text(text: str) -> bool:
    """Whether what a pointer of unknown type leads to could be a message."""
    return bool(text) and not _CONTROLS.search(text)
