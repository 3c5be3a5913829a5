"""One instruction decoder per CPU. Without one, a thread is walked only from a frame that tables describe."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import cast

from dbgplugin.native.analysis import instruction


@cache
def decoder_for(cpu: str) -> instruction.Decoder | None:
    module = f"{__name__}.{cpu}"
    return cast(instruction.Decoder, import_module(module)) if find_spec(module) else None
