"""Reads what a log says of the fault itself. `survey.fault_facts` works out the rest, as it does for a core."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dbgplugin.arch import darwin_signals, windows_exceptions
from dbgplugin.model.kinds import Access, Origin, RegionKind
from dbgplugin.model.memory import Memory
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Crash, Evidence, Frame
from dbgplugin.model.target import SI_TKILL, SI_USER, Signal
from dbgplugin.readers.crashlog import thrown
from dbgplugin.readers.crashlog.log import HEX, CrashLog
from dbgplugin.readers.crashlog.machine import Machine
from dbgplugin.readers.crashlog.target import LoggedProcess
from dbgplugin.readers.crashlog.text import INTERNAL_ERROR, OUT_OF_MEMORY
from dbgplugin.survey.fault_facts import (
    FaultState,
    lost_fault,
    page_fault_access,
    with_exception_facts,
    with_fault_facts,
)

_ACCESS = re.compile(rf"(reading|writing|data execution prevention violation at) address {HEX}")
_ACCESS_NUMBERS = {"reading": 0, "writing": 1, "data execution prevention violation at": 8}
_PAGE_FAULT = 14  # x86's trap


def signal_of(machine: Machine) -> Signal | None:
    """Reads the signal; None stands for an error that the JVM raised itself."""
    log = machine.log
    if log.exception_code is not None:
        return _from_windows(machine, log.exception_code)
    if log.error in (INTERNAL_ERROR, OUT_OF_MEMORY):
        return None
    name, info = log.error, _siginfo(log)
    found = re.search(r"si_code[:=] ?(-?\d{1,10})", info)
    if found is None:
        if log.sent:
            is_own = "timeout" in log.sent or re.search("raise|pthread_kill", log.problematic_frame)
            return Signal(name, SI_TKILL) if is_own else Signal(name, SI_USER, sender=0)
        return Signal(name, None, log.pc if machine.is_bad_pc else None)
    code = int(found[1])
    found = re.search(rf"si_addr[:=] ?{HEX}", info)
    address = int(found[1], 16) if found else None
    if log.os == "bsd":
        return _from_darwin(machine, Signal(name, code, address))
    if code > 0:
        return Signal(name, code, address)
    found = re.search(r"(?:si_pid|from pid)[:=] ?(\d{1,10})", info)
    sender = int(found[1]) if found else (address or 0) & 0xFFFFFFFF  # old JDKs print the same bytes as an address
    seems_own = code == SI_TKILL or re.search(r"\]\s+_*kill\+", log.top_frame)
    return Signal(name, code, sender=None if sender == log.pid or (not log.pid and seems_own) else sender)


def _from_windows(machine: Machine, code: int) -> Signal:
    """Rebuilds the exception's parameters. HotSpot lists them, except that it has words for those of a bad access."""
    info = _siginfo(machine.log)
    if found := _ACCESS.search(info):
        parameters = [_ACCESS_NUMBERS[found[1]], int(found[2], 16)]
    else:
        parameters = [int(digits, 16) for digits in re.findall(HEX, info.partition("ExceptionInformation=")[2])]
    signal = windows_exceptions.signal_of(code, parameters)
    return signal._replace(address=machine.log.pc) if signal.address is None and machine.is_bad_pc else signal


def _from_darwin(machine: Machine, signal: Signal) -> Signal:
    log, pc = machine.log, machine.log.pc or 0
    function = re.search(r"\]\s+(\w+)\+0x", log.top_frame)
    before = bytes(machine.instructions.get(at, 0) for at in range(pc - darwin_signals.INSTRUCTION_BYTES, pc))
    return darwin_signals.translated(signal, log.cpu, function and function[1], before)


def crash_of(machine: Machine, frames: Sequence[Frame], search: FileSearch) -> Crash:
    log, signal = machine.log, signal_of(machine)
    first = 0 if frames else None
    if not log.error:
        return Crash(log.thread.tid, None, frame=first, evidence=Evidence())
    if signal is None:
        return Crash(log.thread.tid, None, frame=first, evidence=_own_error(log))
    evidence = with_exception_facts(Evidence(sender=signal.sender), signal)
    if signal.name == windows_exceptions.CXX_EXCEPTION:
        evidence = thrown.thrown_type(machine, signal, frames, search) or evidence
    has_address = signal.address is not None and signal.name not in ("SIGILL", "SIGFPE", "SIGTRAP")
    if has_address or signal.name == windows_exceptions.STACK_OVERFLOW:
        evidence = with_fault_facts(evidence, _fault_state(machine, signal))
    elif signal.code == SI_USER and (state := _fault_state(machine, signal)).machine:
        evidence = lost_fault(evidence, signal, state.space, state.machine) or evidence
    return Crash(log.thread.tid, signal.name, address=signal.address, frame=first, code=signal.code, evidence=evidence)


def _fault_state(machine: Machine, signal: Signal) -> FaultState:
    cpu, stack, state = machine.cpu, machine.stack, None
    if cpu and machine.registers:
        state = Memory(cpu, LoggedProcess(machine, cpu, ()).read), Registers.of_interrupted(cpu, machine.registers)
    return FaultState(
        signal,
        _LoggedSpace(machine),
        access=_access(machine),
        machine=state,
        sp=stack.sp if stack else None,
        stack=range(stack.low, stack.high) if stack else None,
    )


class _LoggedSpace:
    """What a log shows of the memory map, as an AddressSpace."""

    def __init__(self, machine: Machine) -> None:
        self.os = machine.system
        self.mappings = sorted(machine.mappings, key=lambda mapping: mapping.start)
        self.has_whole_map = machine.has_whole_map
        self._machine = machine

    def use_of(self, address: int) -> RegionKind | None:
        stack = self._machine.stack
        if any(address in code for code in self._machine.code_cache):
            return RegionKind.CODE_CACHE
        if stack and stack.low <= address < stack.high:
            return RegionKind.STACK
        return RegionKind.JAVA_HEAP if address in self._machine.java_heap else None

    def library_at(self, address: int) -> str | None:
        dll = self._machine.library_at(address) if self.os == "windows" else None
        return dll.path if dll else None


def _siginfo(log: CrashLog) -> str:
    line = log.section("siginfo")[:1000].partition("\n")[0]
    # HotSpot pads an address with zeros, so a shorter one has been cut.
    if address := re.search(r"0x([0-9a-f]*)$", line):
        is_whole = len(address[1]) in ((16,) if re.search("0x[0-9a-f]{16}", log.text[:4000]) else (8, 16))
    else:
        is_whole = f"{line}\n" in log.section("siginfo")[:1001]
    return line if is_whole else line.rpartition(",")[0]


def _own_error(log: CrashLog) -> Evidence:
    place = re.fullmatch(r"(.*):(\d{1,9})", log.where)
    evidence = Evidence(
        Origin.JVM, log.message, file=place[1] if place else None, line=int(place[2]) if place else None
    )
    if log.error != OUT_OF_MEMORY:
        return evidence
    size = re.search(r"failed to \w+ (\d{1,20}) bytes", log.message or "")
    return replace(evidence, origin=Origin.JVM_MEMORY, size=int(size[1]) if size else None)


def _access(machine: Machine) -> Access | None:
    if machine.is_bad_pc:
        return Access.EXECUTE
    error = machine.named_registers.get("err")
    if error is None or machine.named_registers.get("trapno") != _PAGE_FAULT:
        return None
    return page_fault_access(error)
