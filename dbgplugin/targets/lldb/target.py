"""Chooses the Target for a process that lldb has."""

from __future__ import annotations

import lldb

from dbgplugin.targets.lldb.common import LldbTarget
from dbgplugin.targets.lldb.darwin import DarwinTarget
from dbgplugin.targets.lldb.windows import WindowsTarget

__all__ = ["LldbTarget", "target_of"]


def target_of(process: lldb.SBProcess) -> LldbTarget:
    target = LldbTarget(process)
    own_class = {"darwin": DarwinTarget, "windows": WindowsTarget}.get(target.arch.os)
    return own_class(process) if own_class else target
