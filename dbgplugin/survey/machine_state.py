"""The registers and the instruction of a crash, and the calls of Unsafe that a compiled instruction could be."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import takewhile

from dbgplugin.arch.windows_exceptions import is_bad_access, posix_name
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.unsafe import sites as unsafe_sites
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind, Site, StackFrame
from dbgplugin.model.kinds import PointeeKind
from dbgplugin.model.memory import PAGE_SIZE, Memory
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Crash
from dbgplugin.model.stack import Stack
from dbgplugin.model.target import FAULT_SIGNALS, SI_KERNEL
from dbgplugin.model.unsafe import is_unsafe_access
from dbgplugin.native.analysis.disassembly import LONGEST_INSTRUCTION, Disassembler
from dbgplugin.process.process import Process
from dbgplugin.survey import addresses
from dbgplugin.survey.fault import Fault

_UNSAFE_CALLS = "the calls of Unsafe that fit the fault"


def with_registers(
    crash: Crash,
    fault: Fault,
    process: Process,
    jvm: Jvm | None,
    stack_of: Callable[[int], Stack],
    disassemble: Disassembler | None,
) -> Crash:
    if not fault.frames or not fault.frames[0].registers.interrupted:
        return crash
    arch, registers = process.arch, fault.frames[0].registers
    known = ((name, registers.value(arch, number)) for number, name in arch.register_names.items())
    values = {name: value for name, value in known if value is not None}
    if posix_name(crash.signal or "") not in FAULT_SIGNALS or (crash.code is not None and crash.code <= 0):
        return replace(crash, registers=values)
    stacks = cache(lambda tid: fault.stack if tid == fault.tid else stack_of(tid))
    found = {
        value: addresses.pointee(process, jvm, value, stacks) for value in set(values.values()) if value >= PAGE_SIZE
    }
    pointees = {name: found[value] for name, value in values.items() if value in found}
    code = _code_at(process.memory, registers.pc)
    return replace(
        crash,
        registers=values,
        pointees={name: one for name, one in pointees.items() if one.kind != PointeeKind.UNMAPPED},
        instruction=disassemble(arch, code, registers.code_pointer) if code and disassemble else None,
    )


def _code_at(memory: Memory, pc: int) -> bytes | None:
    """Reads the bytes of an instruction. The next page may be missing."""
    shorter = min(PAGE_SIZE - pc % PAGE_SIZE, LONGEST_INSTRUCTION)
    code = attempt(lambda: memory.read(pc, LONGEST_INSTRUCTION)) or attempt(lambda: memory.read(pc, shorter))
    return None if code and memory.is_filler(code) else code


def with_unsafe_sites(crash: Crash, fault: Fault, jvm: Jvm, shown: Stack | None) -> Crash:
    """Adds the calls of Unsafe that the faulting instruction could be.

    What the sites agree on also replaces the approximate frames, in the fault's stack and in the one shown.
    """
    frames = fault.frames[:2]
    has_address = is_bad_access(crash.signal) and (crash.code == SI_KERNEL or crash.address is not None)
    is_null_check = crash.evidence is not None and crash.evidence.jvm_use is not None and crash.signal == "SIGSEGV"
    # Unsafe.copyMemory becomes the call of a stub.
    code = next((frame for frame in frames if frame.site.kind != Kind.STUB), None)
    if not has_address or is_null_check or code is None or code.site.kind not in (Kind.COMPILED, Kind.INLINED):
        return crash
    pc, is_in_stub = code.site.pc, code is not frames[0]
    found = jvm.memory.or_lose(_UNSAFE_CALLS, lambda: unsafe_sites.unsafe_candidates(jvm, pc, is_in_stub))
    if found is None:
        return crash
    recorded = [frame.site for frame in fault.frames if frame.registers is code.registers]
    if found.frames and not (is_in_stub and _go_on_into_unsafe(recorded, found.frames)):
        _replace_frames(fault.stack, code.registers, found.frames)
        if shown and shown is not fault.stack:
            _replace_frames(shown, code.registers, found.frames)
    return replace(crash, unsafe_call=found.call, unsafe_sites=found.sites)


def _go_on_into_unsafe(recorded: Sequence[Site], sites: Sequence[Site]) -> bool:
    """Whether a call's nearest record has the same frames as the sites, and the method that they call too."""
    inner, outer = recorded[: -len(sites)], recorded[-len(sites) :]
    places = [[(site.class_name, site.method, site.bci) for site in chain] for chain in (outer, sites)]
    return bool(inner) and places[0] == places[1] and is_unsafe_access(inner[-1].class_name, inner[-1].method)


def _replace_frames(stack: Stack, registers: Registers, sites: Sequence[Site]) -> None:
    def is_there(frame: StackFrame) -> bool:
        return (frame.registers.pc, frame.registers.sp) == (registers.pc, registers.sp) and frame.site.approximate

    start = next((at for at, frame in enumerate(stack.frames) if is_there(frame)), len(stack.frames))
    old = list(takewhile(is_there, stack.frames[start:]))
    if not old or old[-1].site.kind != Kind.COMPILED:  # the stack was cut short here
        return
    stack.frames[start : start + len(old)] = [StackFrame(site, old[0].registers) for site in sites]
    growth = len(sites) - len(old)
    stack.gaps = [at + growth if at > start else at for at in stack.gaps]
    if stack.carrier_start is not None and stack.carrier_start > start:
        stack.carrier_start += growth
