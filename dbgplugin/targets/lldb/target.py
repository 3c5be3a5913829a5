"""Chooses the Target for a process that lldb has."""

from __future__ import annotations

import lldb

from dbgplugin.targets.lldb.common import LldbTarget

__all__ = ["LldbTarget", "target_of"]


def target_of(process: lldb.SBProcess) -> LldbTarget:
    target = LldbTarget(process)
    if target.arch.os == "darwin":
        from dbgplugin.targets.lldb.darwin import DarwinTarget

        return DarwinTarget(process)
    return target
