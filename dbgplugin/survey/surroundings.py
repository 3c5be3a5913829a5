"""Gathers what a process shows of the system around it. What a crash log needs too takes no process."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from dbgplugin.model.errors import TargetError
from dbgplugin.model.kinds import Emulator
from dbgplugin.model.owners import Owner, is_musl, owner_of
from dbgplugin.model.records import replace
from dbgplugin.model.report import Evidence, Resources
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.process import Process
from dbgplugin.survey.fault import Fault

_EMULATORS = {
    Emulator.QEMU: re.compile(r"/qemu-(x86_64|i386|aarch64|arm|ppc64(le)?|s390x|riscv64)(-static|-binfmt-P)?$"),
    Emulator.ROSETTA: re.compile(r"rosetta/(rosetta|runtime)$|/libRosettaRuntime$|^/rosetta$"),
}
# Where in a 16-byte stub a call goes before its symbol is bound. x86's older stubs begin with the jump itself.
_STUB_ENTRIES = {"x86_64": (0, 6), "i386": (0, 6), "aarch64": (0,)}
_STUB_OFFSETS = range(0x400, 1 << 26)
_NEAR_A_LIBRARY = 1 << 28
_FRAMES_SEARCHED = 100


def with_surroundings(process: Process, fault: Fault, evidence: Evidence) -> Evidence:
    mappings, libcs = process.target.mappings(), [m.name for m in process.modules if owner_of(m.name) is Owner.LIBC]
    evidence = replace(
        evidence,
        os=process.arch.os,
        libc="musl" if any(map(is_musl, libcs)) else "glibc" if libcs and process.arch.os == "linux" else None,
        emulator=emulator_among(mappings),
        agents=_agents(process, fault),
        resources=Resources(mappings=len(mappings), threads=len(process.target.threads())),
    )
    if fault.signal is None or fault.signal.address is None or not fault.frames or process.arch.os != "linux":
        return evidence
    from dbgplugin.survey.bad_library import find_bad_library

    with suppress(TargetError):
        evidence = replace(evidence, bad_library=find_bad_library(process, fault, evidence))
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


def may_be_stub_offset(address: int, cpu: str | None) -> bool:
    """Whether a call may have gone to a stub of the linker's without its library's base being added."""
    return address in _STUB_OFFSETS and address % 16 in _STUB_ENTRIES.get(cpu or "", ())


def is_among_libraries(address: int, starts: Iterable[int]) -> bool:
    """Whether it lies where libraries are loaded, which in a 64-bit space no stray value does by chance."""
    return address >= 1 << 32 and any(abs(address - start) < _NEAR_A_LIBRARY for start in starts)
