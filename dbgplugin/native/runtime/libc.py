"""Reads glibc's own message, as for a failed assert or a corrupt heap."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.model.frames import StackFrame
from dbgplugin.model.kinds import Origin
from dbgplugin.model.owners import is_libc
from dbgplugin.model.report import Evidence
from dbgplugin.native.runtime.frames import index_of
from dbgplugin.native.runtime.messages import MAX_TEXT
from dbgplugin.process.process import Process

_SIZE_FIELD = 4


def abort_message(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    """Reads the message where the C library itself has called abort, since one outlives an abort that was survived."""
    at = index_of(frames, "abort")
    if at is None or at + 1 >= len(frames) or frames[at + 1].site.module != frames[at].site.module:
        return None
    library = process.modules.at(frames[at].registers.lookup_pc)
    variable = library and library.address_of("__abort_msg")
    record = process.memory.word(variable) if variable else 0
    if not record or _is_linked_in(frames[at + 1]):
        return None
    return Evidence(Origin.LIBC, process.memory.c_string(record + _SIZE_FIELD, MAX_TEXT).strip() or None)


def _is_linked_in(caller: StackFrame) -> bool:
    """Whether a frame is the program's own, in a static program whose code all shares the C library's module."""
    return not is_libc(caller.site) and not (caller.site.symbol or "").startswith("__")
