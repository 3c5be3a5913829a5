"""Works out the facts of a memory fault, in the same way for a process and for a crash log."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Protocol

from dbgplugin.arch.windows_exceptions import ACCESS_VIOLATION, FAIL_FAST, IN_PAGE_ERROR, access_of
from dbgplugin.model.errors import attempt
from dbgplugin.model.kinds import Access, RegionKind, SignalUse
from dbgplugin.model.memory import PAGE_SIZE, Memory
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Evidence, Region
from dbgplugin.model.target import SEGV_MAPERR, SI_KERNEL, SI_USER, MemoryRange, Signal
from dbgplugin.native.runtime import operands

_BESIDE = 1 << 16
_GUARD_REACH = 1 << 18  # the JVM's guard pages, at the largest page size
_RED_ZONE = 512
_LARGEST_FRAME = 1 << 30
_PAGE_FAULT_WRITE, _PAGE_FAULT_FETCH = 2, 16
_X86_POLL = re.compile(rb"\x41?\x85[\x00-\x07\x45]")


class AddressSpace(Protocol):
    @property
    def os(self) -> str | None: ...

    @property
    def mappings(self) -> Sequence[MemoryRange]:
        """The mappings, sorted by address."""

    @property
    def has_whole_map(self) -> bool: ...

    def use_of(self, address: int) -> RegionKind | None:
        """Says whether the JVM keeps its code, its heap or a thread's stack there."""

    def library_at(self, address: int) -> str | None:
        """Gives the path of the library that has the address among its variables, which lie past its file."""


class FaultState(NamedTuple):
    """What a source has of the thread at its fault. Whatever it lacks is None."""

    signal: Signal
    space: AddressSpace
    access: Access | None  # as the system recorded it
    machine: tuple[Memory, Registers] | None
    sp: int | None
    stack: range | None
    has_caller_on_stack: bool = False  # then an sp far below the stack is one large frame, and no coroutine's


def with_fault_facts(evidence: Evidence, fault: FaultState) -> Evidence:
    """Adds the kind of access, its pointer, what the address lies in, and how much stack was left."""
    signal = fault.signal
    address = None if signal.code == SI_KERNEL else signal.address
    if signal.address is not None and fault.machine:
        evidence = operands.with_pointer(evidence, *fault.machine, address)
    if address is not None:
        is_fetch = fault.machine is not None and fault.machine[1].pc == address
        access = fault.access or access_of(signal) or (Access.EXECUTE if is_fetch else None)
        evidence = replace(evidence, access=access, region=_region(fault.space, signal, address))
    return _with_stack(evidence, fault, address)


def with_exception_facts(evidence: Evidence, signal: Signal) -> Evidence:
    """Adds what the parameters of a Windows exception say beside its address."""
    if signal.name == FAIL_FAST and signal.parameters:
        return replace(evidence, fail_fast=signal.parameters[0] & 0xFFFFFFFF)
    if signal.name == IN_PAGE_ERROR and signal.parameters[2:]:
        return replace(evidence, io_status=signal.parameters[2] & 0xFFFFFFFF)
    return evidence


def lost_fault(
    evidence: Evidence, signal: Signal, space: AddressSpace, machine: tuple[Memory, Registers]
) -> Evidence | None:
    """Recognises a fault by its instruction. With no room for its details, Linux reports it as sent by process 0."""
    if signal.name != "SIGSEGV" or signal.code != SI_USER or signal.sender:
        return None
    address = attempt(lambda: operands.operand_address(*machine))
    if address is None:
        return None
    mapping = next((mapping for mapping in space.mappings if mapping.start <= address < mapping.end), None)
    is_sealed = mapping.permissions == "---" if mapping else space.has_whole_map
    is_generated = space.use_of(machine[1].pc) is RegionKind.CODE_CACHE
    if is_generated and _is_poll(*machine):  # gcore does not record that its page was protected
        use: SignalUse | None = SignalUse.SAFEPOINT
    elif address < PAGE_SIZE:
        use = SignalUse.NULL_CHECK if is_generated else None
    elif is_sealed and not is_generated:
        use = None
    else:
        return None
    return replace(evidence, sender=None, address_lost=True, jvm_use=use, jvm_handled=True)


def _is_poll(memory: Memory, registers: Registers) -> bool:
    """Whether the instruction reads a word and keeps nothing: `test %eax, (…)` or `ldr wzr, […]`."""
    if memory.arch.name == "aarch64":
        return memory.u32(registers.pc) & 0xFFFFFC1F == 0xB940001F
    return _X86_POLL.match(memory.read(registers.pc, 3)) is not None


def page_fault_access(error_code: int) -> Access:
    """Reads the error code of an x86 page fault."""
    if error_code & _PAGE_FAULT_FETCH:
        return Access.EXECUTE
    return Access.WRITE if error_code & _PAGE_FAULT_WRITE else Access.READ


def _region(space: AddressSpace, signal: Signal, address: int) -> Region | None:
    """Says what the address lay in. The map dates from after the fault, so the signal overrules it."""
    index = bisect_right([mapping.start for mapping in space.mappings], address)
    around = space.mappings[max(index - 1, 0) : index + 1]
    mapping = next((mapping for mapping in around if mapping.start <= address < mapping.end), None)
    # For memory that is there, macOS sends SIGBUS.
    if signal.name == "SIGSEGV" and (signal.code == SEGV_MAPERR or space.os == "darwin"):
        return _unmapped(space, address, around if space.has_whole_map and not mapping else ())
    use = space.use_of(address)
    if mapping is None and use is None and space.os == "windows":  # which has no code for an unmapped address
        if library := space.library_at(address):
            return Region(RegionKind.FILE, name=library)
        return _unmapped(space, address, around) if space.has_whole_map else None
    if mapping is None:
        return Region(use) if use else None
    name = None if use else _file(space, mapping, address)
    kind = use or (RegionKind.FILE if name else RegionKind.STACK if mapping.path == "[stack]" else RegionKind.ANONYMOUS)
    if signal.name == ACCESS_VIOLATION and kind is RegionKind.ANONYMOUS and not _forbids(mapping, access_of(signal)):
        return None  # it may have been mapped since
    if kind is RegionKind.STACK and mapping.permissions == "---":
        kind = RegionKind.STACK_GUARD
    return Region(kind, mapping.start, mapping.end, mapping.permissions, name)


def _forbids(mapping: MemoryRange, access: Access | None) -> bool:
    needed = {Access.WRITE: "w", Access.EXECUTE: "x"}.get(access or Access.READ, "r")
    return mapping.permissions is not None and needed not in mapping.permissions


def _unmapped(space: AddressSpace, address: int, neighbours: Sequence[MemoryRange]) -> Region:
    def distance(mapping: MemoryRange) -> int:
        return min(abs(address - mapping.end), abs(mapping.start - address))

    near = min(neighbours, key=distance, default=None)
    if near is None or distance(near) >= _BESIDE:
        return Region(RegionKind.UNMAPPED)
    return Region(RegionKind.UNMAPPED, near.start, near.end, near.permissions, _file(space, near, near.start))


def _file(space: AddressSpace, mapping: MemoryRange, address: int) -> str | None:
    return mapping.path if mapping.path and not mapping.path.startswith("[") else space.library_at(address)


def _with_stack(evidence: Evidence, fault: FaultState, address: int | None) -> Evidence:
    sp, stack, region = fault.sp, fault.stack, evidence.region or Region(RegionKind.UNMAPPED)
    if sp is None or stack is None:
        return evidence
    if not stack.start - (_LARGEST_FRAME if fault.has_caller_on_stack else _GUARD_REACH) <= sp < stack.stop:
        return evidence  # the thread is on a stack of its own making
    # Their permissions say nothing: the JVM's handler opens them to get room.
    guarded = range(min(sp - _RED_ZONE, stack.start), min(stack.start + _GUARD_REACH, stack.stop))
    if address is not None and address in guarded and evidence.access is not Access.EXECUTE:
        evidence = replace(evidence, region=replace(region, kind=RegionKind.STACK_GUARD, name=None))
    return replace(evidence, stack_size=stack.stop - stack.start, stack_left=sp - stack.start)
