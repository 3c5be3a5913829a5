"""What gdb has from the start and the rest of the plugin needs too. It imports none of that rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import gdb
import gdb.unwinder

from dbgplugin.frontends.jni_types import POINTEES
from dbgplugin.model.errors import JstackWalkError

NAME = "jstack-walk"
# What keeps the plugin from answering gdb. A command says what is wrong; a hook leaves gdb to go on unaided.
FAILURES = (JstackWalkError, ModuleNotFoundError, gdb.error)
CAN_UNWIND = hasattr(gdb.PendingFrame, "level")  # from gdb 11


def writable(text: str) -> str:
    """Escapes what gdb's character set lacks, which it could neither print nor hand on to a script."""
    if text.isascii():
        return text
    charset = gdb.host_charset() if hasattr(gdb, "host_charset") else "utf-8"  # from gdb 12
    return text.encode(charset, "backslashreplace").decode(charset)


def jni_type(value: gdb.Value) -> str | None:
    kind, stars = value.type.strip_typedefs(), ""
    while kind.code == gdb.TYPE_CODE_PTR and stars != " * *":
        kind, stars = kind.target().strip_typedefs(), f"{stars} *"
    return POINTEES.get(f"{kind.tag}{stars[2:]}") if stars else None


class Unwinder(gdb.unwinder.Unwinder):
    def __init__(self, unwind: Callable[[gdb.PendingFrame], gdb.UnwindInfo | None]) -> None:
        super().__init__(NAME)
        self.enabled = CAN_UNWIND
        self.suspended = False
        self._unwind = unwind

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        return self._unwind(pending_frame)

    @contextmanager
    def suspension(self) -> Iterator[None]:
        was, self.suspended = self.suspended, True
        try:
            yield
        finally:
            self.suspended = was
