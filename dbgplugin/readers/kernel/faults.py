"""Reads the line that Linux logs when a thread faults and its process has no handler for the signal."""

from __future__ import annotations

import re

from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Access, SignalUse, Source
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence, Frame, Report
from dbgplugin.model.target import SEGV_ACCERR, SI_KERNEL
from dbgplugin.readers.kernel.names import task_name
from dbgplugin.readers.listed import listed_thread
from dbgplugin.survey.fault_facts import page_fault_access

_HEX = "[0-9a-f]{1,16}"
_FAULT = re.compile(
    rf"\[(?P<tid>\d{{1,10}})\]:? (?:segfault at (?P<address>{_HEX}) |(?:trap )?(?P<trap>[a-z][a-z3 ]{{2,30}}?) )"
    rf"r?ip[: ](?P<pc>{_HEX}) r?sp[: ](?P<sp>{_HEX}) (?:error[: ](?P<error>{_HEX})(?= |$))?"
)
_ON_ARM = re.compile(r"\[(?P<tid>\d{1,10})\]: unhandled exception: [DI]ABT .{0,100}?(?:translation|permission) fault")
# Since Linux 6.11 or so, the offset in the file comes first.
_PLACE = re.compile(rf" in (?P<module>[^\[]{{1,255}})\[(?:(?P<offset>{_HEX}),)?(?P<start>{_HEX})\+{_HEX}\]")
_INTEGER_DIVISION = 1
_TRAPS: dict[str, tuple[str, int | None]] = {
    "general protection fault": ("SIGSEGV", SI_KERNEL),
    "general protection": ("SIGSEGV", SI_KERNEL),
    "stack segment": ("SIGBUS", SI_KERNEL),
    "invalid opcode": ("SIGILL", None),
    "divide error": ("SIGFPE", _INTEGER_DIVISION),
    "int3": ("SIGTRAP", None),
}
_WAS_PRESENT = 1  # in a page fault's error code
_RED_ZONE = 256
_ONE_FRAME = "the kernel logs only the faulting instruction"
_LACKS = "the kernel's line has no stack; a core has it, and `coredumpctl list` shows whether systemd kept one"
_UNHANDLED = "The kernel logs only a signal that has no handler: the JVM's had been removed, or was not yet in place"


def fault_report(line: str) -> Report | None:
    found = _FAULT.search(line) or _ON_ARM.search(line)
    if found is None or (trap := found.groupdict().get("trap")) not in (None, *_TRAPS):
        return None
    tid, place, pc = int(found["tid"]), _PLACE.search(line, found.end()), int(found.groupdict().get("pc", "0"), 16)
    frame, notes = Frame(Kind.NATIVE, pc, Source.KERNEL_LOG.value), [_UNHANDLED]
    if place:
        frame = replace(
            frame, module=place["module"], module_offset=int(place["offset"], 16) if place["offset"] else None
        )
        if pc and place["offset"] is None:
            notes.append(f"The instruction is {pc - int(place['start'], 16):#x} bytes into that library's code")
    if trap:
        signal, code = _TRAPS[trap]
        crash = Crash(tid, signal, 0 if code == SI_KERNEL else None, code=code)
    elif pc or "address" in found.groupdict():
        is_in_no_file = place is None and (found.end() == len(line) or line.startswith(" likely on", found.end()))
        crash = _page_fault(found, is_in_no_file and found["error"] is not None)
    else:
        crash = Crash(tid, "SIGSEGV")
    thread = listed_thread(tid, task_name(line[: found.start()]), [frame, None], _ONE_FRAME)
    return Report(
        (thread,), crash=replace(crash, frame=0), warnings=(_LACKS,), source=Source.KERNEL_LOG, notes=tuple(notes)
    )


def _page_fault(found: re.Match[str], is_in_no_file: bool) -> Crash:
    address, pc, sp = (int(found[name], 16) for name in ("address", "pc", "sp"))
    error = int(found["error"], 16) if found["error"] else None
    evidence = Evidence(access=Access.EXECUTE if address == pc else None if error is None else page_fault_access(error))
    if address != pc and -_RED_ZONE <= address - sp < PAGE_SIZE:  # the stack pointer itself is at unusable memory
        evidence = replace(evidence, stack_left=0)
    elif is_in_no_file and address != pc and address < PAGE_SIZE:
        evidence = replace(evidence, jvm_use=SignalUse.NULL_CHECK, jvm_handled=False)
    code = SEGV_ACCERR if error and error & _WAS_PRESENT and address >= PAGE_SIZE else None
    return Crash(int(found["tid"]), "SIGSEGV", address, code=code, evidence=evidence)
