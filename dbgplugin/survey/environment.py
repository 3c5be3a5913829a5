"""Adds a crashed process's environment to the evidence: its system, libc, emulator, agents and bad libraries."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress

from dbgplugin.model.descriptor import LibraryFormat
from dbgplugin.model.errors import TargetError
from dbgplugin.model.kinds import Emulator
from dbgplugin.model.owners import Owner, is_musl, owner_of
from dbgplugin.model.records import replace
from dbgplugin.model.report import Evidence, Resources
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.process import Process
from dbgplugin.survey import bad_library
from dbgplugin.survey.fault import Fault

_EMULATORS = {
    Emulator.QEMU: re.compile(r"/qemu-(x86_64|i386|aarch64|arm|ppc64(le)?|s390x|riscv64)(-static|-binfmt-P)?$"),
    Emulator.ROSETTA: re.compile(r"rosetta/(rosetta|runtime)$|/libRosettaRuntime$|^/rosetta$"),
}
_FRAMES_SEARCHED = 100


def with_environment(process: Process, fault: Fault, evidence: Evidence) -> Evidence:
    mappings, libcs = process.target.mappings(), [m.name for m in process.modules if owner_of(m.name) is Owner.LIBC]
    evidence = replace(
        evidence,
        os=process.arch.os,
        libc="musl" if any(map(is_musl, libcs)) else "glibc" if libcs and process.arch.os == "linux" else None,
        emulator=emulator_among(mappings),
        agents=_agents(process, fault),
        resources=Resources(mappings=len(mappings), threads=len(process.target.threads())),
    )
    if fault.signal is None or fault.signal.address is None or not fault.frames:
        return evidence
    if process.arch.library_format is not LibraryFormat.ELF:
        return replace(evidence, bad_library=bad_library.find_unloaded_dll(process, fault))
    with suppress(TargetError):
        evidence = replace(evidence, bad_library=bad_library.find_bad_library(process, fault, evidence))
    return evidence


def _agents(process: Process, fault: Fault) -> tuple[str, ...]:
    """Names the libraries on the crashed stack that have an agent's entry point, and run no native method there."""
    frames = fault.frames[:_FRAMES_SEARCHED]
    natives = {frame.site.module for frame in frames if (frame.site.symbol or "").startswith("Java_")}
    modules = dict.fromkeys(process.modules.at(f.registers.lookup_pc) for f in frames if f.site.module not in natives)
    found = []
    for module in modules:
        with suppress(TargetError):
            if module and owner_of(module.name) is Owner.APPLICATION and module.address_of("Agent_OnLoad"):
                found.append(module.name)
    return tuple(found)


def emulator_among(mappings: Sequence[MemoryRange]) -> Emulator | None:
    paths = dict.fromkeys(mapping.path for mapping in mappings if mapping.path)
    return next((name for name, pattern in _EMULATORS.items() if any(map(pattern.search, paths))), None)
