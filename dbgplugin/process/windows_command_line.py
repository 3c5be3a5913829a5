"""A Windows process's command line and current folder, which its PEB leads to."""

from __future__ import annotations

import re
from contextlib import suppress
from struct import Struct

from dbgplugin.model.errors import TargetError
from dbgplugin.model.target import Target

_PEB_IN_TEB, _PARAMETERS_IN_PEB = 0x60, 0x20
_FOLDER, _COMMAND_LINE = 0x38, 0x70  # among the parameters
_STRING = Struct("<H6xQ")  # its length in bytes, and its address
_WORD = re.compile(r'(?:"[^"]*"|\S)+')


def command_line(target: Target) -> tuple[str, list[str]]:
    """Reads the folder and the arguments. A dump of stacks alone has neither."""

    def pointer(address: int) -> int:
        return int.from_bytes(target.read(address, 8), "little")

    def text(address: int) -> str:
        size, start = _STRING.unpack(target.read(address, _STRING.size))
        return target.read(start, size).decode("utf-16-le", "replace")

    teb = next((thread.teb for thread in target.threads() if thread.teb), None)
    with suppress(TargetError):
        if teb:
            parameters = pointer(pointer(teb + _PEB_IN_TEB) + _PARAMETERS_IN_PEB)
            words = _WORD.findall(text(parameters + _COMMAND_LINE))
            return text(parameters + _FOLDER), [word.replace('"', "") for word in words]
    return "", []
