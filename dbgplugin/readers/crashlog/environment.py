"""Reads what a log says of the system around the JVM, and of a library that changed under it."""

from __future__ import annotations

import re

from dbgplugin.model.kinds import Emulator, LibraryState, RegionKind
from dbgplugin.model.names import base_name
from dbgplugin.model.owners import Owner, is_musl, owner_of
from dbgplugin.model.records import replace
from dbgplugin.model.report import BadLibrary, Crash, Evidence, Jvm
from dbgplugin.readers.crashlog.machine import Library, Machine
from dbgplugin.readers.crashlog.options import agents, main_class
from dbgplugin.readers.crashlog.resources import resources_of
from dbgplugin.survey.bad_library import is_among_libraries, may_be_stub_offset
from dbgplugin.survey.environment import emulator_among

_UNLOADED = re.compile(r'^Event: [\d.]+ Unloaded (?:shared library|dll) "([^"\n]{1,1000})"', re.MULTILINE)
_NO_TRAP = (1 << 64) - 1  # qemu's number for none, which Linux never gives
# Any Mac lists libRosetta, so only the processor tells.
_ROSETTA = re.compile(r"\(EMULATED\)|VirtualApple|RELEASE_ARM64_")


def with_environment(crash: Crash, machine: Machine, jvm: Jvm) -> Crash:
    log, names = machine.log, [base_name(library.path) for library in machine.libraries]
    libc = log.line("libc:") or ""
    version = re.match(r"glibc (\d{1,3}\.\d{1,3})", libc)
    has_musl = "musl" in libc or any(map(is_musl, names))
    evidence = replace(
        crash.evidence or Evidence(),
        os=machine.system or log.os,
        libc="musl" if has_musl else "glibc" if version else None,
        libc_version=version[1] if version and not has_musl else None,
        emulator=_emulator(machine),
        agents=tuple(agents(log)),
        main_class=main_class(log),
        resources=resources_of(machine, jvm),
        bad_library=_bad_library(machine, crash),
        exiting=log.thread.name == "VM Thread" and log.operation in ("Exit", "Halt"),
    )
    return replace(crash, evidence=evidence)


def _emulator(machine: Machine) -> Emulator | None:
    log = machine.log
    if found := emulator_among(machine.mappings):
        return found
    if log.cpu not in ("x86_64", "i386"):
        return None
    if any(_ROSETTA.search(log.line(start) or "") for start in ("Host:", "uname:", r"model name\s*:")):
        return Emulator.ROSETTA
    if log.os == "linux" and machine.named_registers.get("trapno") == _NO_TRAP:
        return Emulator.QEMU
    return Emulator.UNKNOWN if log.line(r"CPU implementer\s*:") else None  # only ARM's /proc/cpuinfo has that


def _bad_library(machine: Machine, crash: Crash) -> BadLibrary | None:
    log, pc = machine.log, machine.log.pc
    if not pc or not machine.is_bad_pc or crash.signal == "SIGBUS" or machine.is_generated(pc):
        return None
    if log.os == "linux" and may_be_stub_offset(pc, log.cpu):
        caller = _caller(machine)
        if caller is None or owner_of(base_name(caller.path)) in (Owner.JVM, Owner.LIBC, Owner.LOADER):
            return BadLibrary(LibraryState.UNRELOCATED)
        is_in_code = any(m.executable and m.start <= caller.start + pc < m.end for m in machine.mappings)
        size = (caller.end or 0) - caller.start
        # A large library's first page holds only tables. A freed object is as likely to give so small a number.
        is_possible = pc < size and is_in_code and (pc >= 1 << 12 or size < 1 << 20)
        return BadLibrary(LibraryState.UNRELOCATED, base_name(caller.path)) if is_possible else None
    region = crash.evidence and crash.evidence.region
    is_unmapped = (
        region.kind is RegionKind.UNMAPPED if region else log.os == "windows" and machine.library_at(pc) is None
    )
    if not is_unmapped or not is_among_libraries(pc, [library.start for library in machine.libraries]):
        return None
    loaded = {base_name(library.path) for library in machine.libraries}
    gone = {base_name(path) for path in _UNLOADED.findall(log.text)} - loaded
    return BadLibrary(LibraryState.UNLOADED, gone.pop() if len(gone) == 1 else None)


def _caller(machine: Machine) -> Library | None:
    """Finds the library that a call which went nowhere would return to."""
    links = machine.stack_words[:1] if machine.log.cpu == "x86_64" else [machine.named_registers.get("x30", 0)]
    return machine.library_at(links[0]) if links else None
