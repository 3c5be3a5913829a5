"""Mixed Java and native stacks of a HotSpot JVM. The names in `__all__` are the whole public API."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from dbgplugin.imports import install as _install

_install()

__all__ = [
    "BadLibrary",
    "BlockSize",
    "Blocker",
    "Cause",
    "Channel",
    "ClassTotal",
    "Comparison",
    "Component",
    "CpuUse",
    "Crash",
    "DeadObjects",
    "Evidence",
    "Failure",
    "Finding",
    "Frame",
    "FreedMemory",
    "Gauge",
    "Group",
    "Growth",
    "Heap",
    "HeapDamage",
    "Holder",
    "Holdup",
    "Inline",
    "InputError",
    "JniCall",
    "Jvm",
    "LoaderFamily",
    "Lock",
    "MemoryPart",
    "MemoryReport",
    "NativeCall",
    "OomKill",
    "OtherProcess",
    "PendingException",
    "Place",
    "Pointee",
    "Pool",
    "Reading",
    "Reason",
    "Region",
    "Report",
    "Resources",
    "Root",
    "Series",
    "Thread",
    "ThreadFamily",
    "Tracked",
    "Triage",
    "UnsafeSite",
    "Vitals",
    "Wait",
    "examine_memory",
    "explain",
    "read_report",
    "triage",
    "walk_core",
]

if TYPE_CHECKING:
    from dbgplugin.api import examine_memory, explain, read_report, triage, walk_core
    from dbgplugin.model.errors import InputError
    from dbgplugin.model.footprint import (
        BlockSize,
        ClassTotal,
        DeadObjects,
        Heap,
        Holder,
        LoaderFamily,
        MemoryPart,
        MemoryReport,
        Root,
        ThreadFamily,
        Tracked,
    )
    from dbgplugin.model.report import (
        BadLibrary,
        Blocker,
        Cause,
        Channel,
        Comparison,
        Component,
        CpuUse,
        Crash,
        Evidence,
        Failure,
        Finding,
        Frame,
        FreedMemory,
        Gauge,
        Group,
        Growth,
        HeapDamage,
        Holdup,
        Inline,
        JniCall,
        Jvm,
        Lock,
        NativeCall,
        OomKill,
        OtherProcess,
        PendingException,
        Place,
        Pointee,
        Pool,
        Reading,
        Reason,
        Region,
        Report,
        Resources,
        Series,
        Thread,
        Triage,
        UnsafeSite,
        Vitals,
        Wait,
    )
else:
    # Every debugger that loads the plugin imports this file as it starts, so the rest waits until it is wanted.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (
            import_module(f"dbgplugin.{part}") for part in ("model.errors", "model.report", "model.footprint", "api")
        )
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__():
        return __all__
