"""What a log says of the fault itself, as the evidence that the rules for a cause read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Crash, Evidence, Frame, Region
from dbgplugin.model.target import SI_KERNEL, SI_USER, MemoryRange, Signal
from dbgplugin.native.runtime.operands import with_pointer
from dbgplugin.readers.crashlog.log import HEX, CrashLog
from dbgplugin.readers.crashlog.machine import Machine
from dbgplugin.readers.crashlog.target import LoggedProcess
from dbgplugin.readers.crashlog.text import INTERNAL_ERROR, OUT_OF_MEMORY

_SI_TKILL = -6
# The rules know Linux's numbers, and macOS has others for these.
_CODES = {"SI_USER": SI_USER, "SI_QUEUE": -1, "FPE_INTDIV": 1, "FPE_INTOVF": 2, "FPE_FLTDIV": 3, "FPE_FLTOVF": 4}
# Those that only newer JDKs have a name for.
_EXCEPTIONS = {
    "0xe06d7363": "EXCEPTION_UNCAUGHT_CXX_EXCEPTION",
    "0x20474343": "EXCEPTION_UNCAUGHT_CXX_EXCEPTION",  # as MinGW throws it
    "0xc0000374": "EXCEPTION_HEAP_CORRUPTION",
}
_WINDOWS_ACCESS = re.compile(
    rf"(?:(read|writ)ing address|data execution prevention violation at address|ExceptionInformation=0x0*8) {HEX}"
)
_ACCESSES = {"read": "read", "writ": "write", None: "execute"}
_PAGE_FAULT, _PROTECTION_FAULT = 14, 13  # x86's traps
_WRITE, _FETCH = 2, 16  # in a page fault's error code
_BESIDE = 1 << 16
_GUARD_REACH = 1 << 18
_RED_ZONE = 512


def signal_of(machine: Machine) -> Signal | None:
    """None for an error that the JVM raised itself."""
    log = machine.log
    if log.error == INTERNAL_ERROR and log.where.startswith("0x") and log.has("siginfo"):
        return Signal(_EXCEPTIONS.get(log.where, f"exception {log.where}"))
    if log.error in (INTERNAL_ERROR, OUT_OF_MEMORY):
        return None
    name, info = _EXCEPTIONS.get(log.where, log.error), _siginfo(log)
    if found := _WINDOWS_ACCESS.search(info):
        return Signal(name, None, int(found[2], 16))
    found = re.search(r"si_code[:=] ?(-?\d{1,10})(?: \((\w+)\))?", info)
    if found is None:
        if log.sent:
            is_own = "timeout" in log.sent or re.search("raise|pthread_kill", log.problematic_frame)
            return Signal(name, _SI_TKILL) if is_own else Signal(name, SI_USER, sender=0)
        return Signal(name, None, log.pc if machine.is_bad_pc else None)
    code: int | None = _CODES.get(found[2], int(found[1]))
    if log.os == "bsd" and found[1] == "0":  # macOS has no code for a pointer that is no address
        code = SI_KERNEL if machine.named_registers.get("trapno") == _PROTECTION_FAULT else None
    elif log.os == "bsd" and found[2] == "BUS_ADRALN":  # on Apple's CPUs, it says this of every SIGBUS
        code = None
    found = re.search(rf"si_addr[:=] ?{HEX}", info)
    address = int(found[1], 16) if found else None
    if code is None or code > 0:
        return Signal(name, code, address)
    found = re.search(r"(?:si_pid|from pid)[:=] ?(\d{1,10})", info)
    sender = int(found[1]) if found else (address or 0) & 0xFFFFFFFF  # old JDKs print the same bytes as an address
    return Signal(name, code, sender=None if sender == log.pid else sender)


def crash_of(machine: Machine, frames: Sequence[Frame]) -> Crash:
    log, signal = machine.log, signal_of(machine)
    first = 0 if frames else None
    if signal is None:
        return Crash(log.thread.tid, None, frame=first, evidence=_own_error(log))
    evidence = Evidence(sender=signal.sender)
    if signal.address is not None and signal.name not in ("SIGILL", "SIGFPE", "SIGTRAP"):
        address = None if signal.code == SI_KERNEL else signal.address
        if machine.cpu and machine.registers:
            memory = Memory(machine.cpu, LoggedProcess(machine, machine.cpu, ()).read)
            evidence = with_pointer(evidence, memory, Registers.of_interrupted(machine.cpu, machine.registers), address)
        if address is not None:
            evidence = replace(evidence, access=_access(machine), region=_region(machine, signal, address))
        evidence = _with_stack(machine, address, evidence)
    elif signal.name == "EXCEPTION_STACK_OVERFLOW":
        evidence = _with_stack(machine, None, evidence)
    return Crash(log.thread.tid, signal.name, signal.address, first, signal.code, evidence=evidence)


def _siginfo(log: CrashLog) -> str:
    line, is_whole, _ = log.section("siginfo")[:1000].partition("\n")
    # HotSpot pads an address with zeros, so a shorter one has been cut.
    return line if is_whole or re.search(r"0x[0-9a-f]{16}$", line) else line.rpartition(",")[0]


def _own_error(log: CrashLog) -> Evidence:
    place = re.fullmatch(r"(.*):(\d{1,9})", log.where)
    evidence = Evidence("jvm", log.message, file=place[1] if place else None, line=int(place[2]) if place else None)
    if log.error != OUT_OF_MEMORY:
        return evidence
    size = re.search(r"failed to \w+ (\d{1,20}) bytes", log.message or "")
    return replace(evidence, origin="jvm-memory", size=int(size[1]) if size else None)


def _access(machine: Machine) -> str | None:
    if found := _WINDOWS_ACCESS.search(_siginfo(machine.log)):
        return _ACCESSES[found[1]]
    if machine.is_bad_pc:
        return "execute"
    error = machine.named_registers.get("err")
    if error is None or machine.named_registers.get("trapno") != _PAGE_FAULT:
        return None
    return "execute" if error & _FETCH else "write" if error & _WRITE else "read"


def _region(machine: Machine, signal: Signal, address: int) -> Region | None:
    """The map was written a moment after the fault, while other threads ran on, so it must agree with the signal."""
    if not machine.mappings and any(address in code for code in machine.code_cache):
        return Region("code-cache")
    if machine.log.os == "bsd" and signal.name == "SIGSEGV":  # for memory that is there, macOS sends SIGBUS
        return Region("unmapped")
    is_unmapped = signal.name == "SIGSEGV" and signal.code == 1
    if mapping := next((m for m in machine.mappings if m.start <= address < m.end), None):
        return None if is_unmapped else _mapped(machine, mapping, address)
    if not is_unmapped or not machine.has_whole_map:
        return None
    distance, nearest = min((min(abs(address - m.end), abs(m.start - address)), m[:2]) for m in machine.mappings)
    if distance >= _BESIDE:
        return Region("unmapped")
    beside = next(m for m in machine.mappings if m[:2] == nearest)
    return Region("unmapped", *nearest, beside.permissions, _file(beside))


def _mapped(machine: Machine, mapping: MemoryRange, address: int) -> Region:
    name = _file(mapping)
    kind = "file" if name else "stack" if mapping.path == "[stack]" else "anonymous"
    if any(address in code for code in machine.code_cache):
        kind, name = "code-cache", None
    elif address in machine.java_heap:
        kind, name = "java-heap", None
    return Region(kind, mapping.start, mapping.end, mapping.permissions, name)


def _file(mapping: MemoryRange) -> str | None:
    return mapping.path if mapping.path and not mapping.path.startswith("[") else None


def _with_stack(machine: Machine, address: int | None, evidence: Evidence) -> Evidence:
    low, high, sp = machine.stack or (0, 0, None)
    if sp is None or not low - _GUARD_REACH <= sp < high:  # the thread may be on a stack of its own making
        return evidence
    region = evidence.region or Region("unmapped")
    # A large frame may take sp past the guard pages.
    if address is not None and min(low, sp - _RED_ZONE) <= address < min(low + _GUARD_REACH, high):
        is_guard = "w" not in (region.permissions or "") and region.name is None
        evidence = replace(evidence, region=replace(region, kind="stack-guard")) if is_guard else evidence
    return replace(evidence, stack_size=high - low, stack_left=sp - low)
