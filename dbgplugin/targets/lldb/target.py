"""Chooses the Target for a process that lldb has."""

from __future__ import annotations

import lldb

from dbgplugin.targets.lldb.common import LldbTarget
from dbgplugin.targets.lldb.darwin import DarwinTarget

__all__ = ["LldbTarget", "target_of"]


def target_of(process: lldb.SBProcess) -> LldbTarget:
    target = LldbTarget(process)
    return DarwinTarget(process) if target.arch.os == "darwin" else target
