"""The frame that the kernel puts under a signal handler. It is known by its code, so needs no symbol or table."""

from __future__ import annotations

from contextlib import suppress

from dbgplugin.arch.signals import SIGINFO_SIZE, parse_siginfo, raising_pc
from dbgplugin.model.descriptor import FaultRecord, SignalLayout
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import SI_KERNEL, Signal

_SIGINFO_IN_USE = 48  # the kernel clears the rest
_LARGEST_CONTEXT = 8192
_LAST_FAULT_CODE = 15


def layout_at(memory: Memory, registers: Registers) -> SignalLayout | None:
    """The layout of the frame, if its pc is in a trampoline."""
    layout = memory.arch.signal_frame
    if layout is None or is_trampoline(memory, layout, registers):
        return layout
    if layout.plain and is_trampoline(memory, layout.plain, registers):
        return layout.plain
    if layout.emulated and is_trampoline(memory, layout.emulated, registers):
        size = len(layout.trampolines[0])
        with suppress(ReadError):  # it may be only the tail of the kernel's, which has unwind tables
            if layout.trampolines[0] in memory.read(registers.pc - size + 4, size + 4):
                return None
        return layout.emulated
    return None


def is_trampoline(memory: Memory, layout: SignalLayout, registers: Registers) -> bool:
    for code in layout.trampolines:
        starts = [registers.pc]
        if registers.interrupted and layout.system_call_size:
            size = layout.system_call_size >> registers.mode  # Thumb's is half as long
            starts.append(registers.pc + size - len(code))
        for start in starts:
            with suppress(ReadError):
                if memory.read(start, len(code)) == code:
                    return True
    return False


def step(memory: Memory, layout: SignalLayout, registers: Registers) -> Registers:
    offset, numbers = layout.registers
    values = zip(numbers, memory.words(registers.sp + offset, len(numbers)))
    known = {number: value for number, value in values if number is not None}
    arch = memory.arch
    if arch.signals_past_pc:
        known[arch.pc] = raising_pc(arch, signal_at(memory, layout, registers.sp), known[arch.pc])
    return Registers.of_interrupted(arch, known, Via.SIGNAL)


def signal_at(memory: Memory, layout: SignalLayout, sp: int) -> Signal | None:
    """Reads the signal that a signal frame was made for.

    The kernel fills in the siginfo only for a handler that asks for it; for any other, it is old stack contents.
    """
    try:
        signal = _from_siginfo(memory, layout, sp)
        fault = _from_context(memory, layout.fault, sp) if layout.fault else None
    except ReadError:
        return None
    if signal is None or layout.fault is None:
        return signal or fault
    is_page_fault = signal.name in ("SIGSEGV", "SIGBUS") and signal.address is not None and signal.code != SI_KERNEL
    if is_page_fault and fault and fault.address not in (None, signal.address):
        return fault  # the siginfo is that of an earlier fault
    return signal


def _from_siginfo(memory: Memory, layout: SignalLayout, sp: int) -> Signal | None:
    if layout.info_offset is None:
        return None
    address = _find_siginfo(memory, sp + layout.info_offset) if layout.info_varies else sp + layout.info_offset
    info = memory.read(address, SIGINFO_SIZE) if address else b""
    error_number = info[12 - memory.arch.signal_code_offset :][:4]
    signal = None if any(error_number) else parse_siginfo(memory.arch, info)
    if signal is None or layout.plain or not any(info[_SIGINFO_IN_USE:]):
        return signal
    # qemu-user does not clear it. Where the context tells nothing, a well-formed fault is believed all the same.
    is_fault = signal.address is not None and 0 < (signal.code or 0) <= _LAST_FAULT_CODE
    return signal if is_fault and layout.fault is None else None


def _find_siginfo(memory: Memory, sp: int) -> int | None:
    """Finds the siginfo, which follows a pointer to itself and one to the context."""
    size = memory.word_size
    for address in range(sp, sp + _LARGEST_CONTEXT, size):
        if memory.word(address) == address + 2 * size and sp <= memory.word(address + size) < address:
            return address + 2 * size
    return None


def _from_context(memory: Memory, record: FaultRecord, sp: int) -> Signal | None:
    trap = memory.word(sp + record.trap_offset)
    if not memory.word(sp + record.flags_offset) & record.fault_flag or trap not in record.signals:
        return None
    address = memory.word(sp + record.address_offset) if trap == record.address_trap else None
    return Signal(record.signals[trap], None, address)
