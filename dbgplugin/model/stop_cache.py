"""What holds only while the process stands still."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from dbgplugin.model.errors import MissingFieldError, TargetError

MAX_WARNINGS = 200

_T = TypeVar("_T")


class StopCache:
    """One stop of the process. It is dropped whole when the process runs, so nothing in it is ever reset."""

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}
        self._warnings: dict[str, None] = {}
        self._losses: dict[tuple[str, str], str] = {}

    def keep(self, key: object, make: Callable[[], _T]) -> _T:
        """What `make` gave when this key was first asked for at this stop."""
        if key not in self._kept:
            self._kept[key] = make()
        kept: _T = self._kept[key]
        return kept

    def warn(self, text: str) -> None:
        if len(self._warnings) < MAX_WARNINGS:
            self._warnings[text] = None

    def lose(self, what: str, error: TargetError) -> None:
        """Reports "`what` may be missing" once, with its first reason and with each field that the JVM lacks."""
        if len(self._losses) < MAX_WARNINGS:
            self._losses.setdefault((what, error.cause if isinstance(error, MissingFieldError) else ""), str(error))

    def has_lost(self, what: str) -> bool:
        return any(lost == what for lost, _ in self._losses)

    @property
    def warnings(self) -> list[str]:
        """Lists this stop's warnings. Losses that have one reason share a line."""
        lost: dict[str, list[str]] = {}
        for (what, _), reason in self._losses.items():
            lost.setdefault(reason, []).append(what)
        return [
            *self._warnings,
            *(
                f"{', and '.join(whats)} may be missing: {reason}"
                for reason, whats in lost.items()
                if not any(reason in text for text in self._warnings)
            ),
        ]
