"""The layout of Java frames: one file per CPU, named as its descriptor is."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec

from dbgplugin.hotspot.frames.rules import FrameRules
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import MissingFieldError


def rules_for(structs: VmStructs) -> FrameRules:
    cpu = structs.memory.arch.name
    if not find_spec(f"{__name__}.{cpu}"):
        raise MissingFieldError(f"Java frames on {cpu} are not supported", "use the JDK's jhsdb")
    module = import_module(f"{__name__}.{cpu}")
    rules: FrameRules = (module.WindowsRules if structs.memory.arch.os == "windows" else module.Rules)(structs)
    return rules
