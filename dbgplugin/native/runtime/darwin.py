"""Reads the message that one of macOS's own libraries leaves for the crash reporter before it aborts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

from dbgplugin.model.frames import StackFrame
from dbgplugin.model.kinds import Origin
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import Evidence
from dbgplugin.native.runtime.messages import MAX_TEXT
from dbgplugin.process.macho_module import MachOModule
from dbgplugin.process.process import Process

_ABORTING = ("libsystem_", "libc++abi.", "libc++.", "libobjc.", "libdispatch.")
_SAYS_NOTHING = ("", "abort() called", "__abort() called")
_UNCAUGHT = lazy_pattern(r"terminating (?:due to|with) uncaught exception of type (.+?)(?:: (.*))?", re.DOTALL)


def crash_message(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    """Reads the message of the library that the program called, which knows more than those under it."""
    if process.arch.os != "darwin":
        return None
    for frame in reversed(list(takewhile(lambda frame: (frame.site.module or "").startswith(_ABORTING), frames))):
        module, memory = process.modules.at(frame.registers.lookup_pc), process.memory
        if isinstance(module, MachOModule) and (record := module.image.data_sections.get("__crash_info")):
            pointer = memory.word(module.bias + record + memory.word_size)  # after the record's version
            text = memory.c_string(pointer, MAX_TEXT).strip() if pointer else ""
            if uncaught := _UNCAUGHT.fullmatch(text):
                return Evidence(Origin.CXX, uncaught[2], exception=uncaught[1])
            if text not in _SAYS_NOTHING:
                return Evidence(Origin.LIBC, text)
    return None
