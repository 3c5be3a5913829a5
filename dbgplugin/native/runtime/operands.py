"""Reads a faulting x86-64 instruction's pointer. The signal has no address for a pointer that is none at all."""

from __future__ import annotations

from dbgplugin.model.errors import attempt
from dbgplugin.model.kinds import Access
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Evidence
from dbgplugin.native.analysis.accesses import access_at
from dbgplugin.native.analysis.decoders import x86_64
from dbgplugin.native.analysis.decoders.x86_encoding import MAX_LENGTH, Encoding
from dbgplugin.native.analysis.instruction import Flow
from dbgplugin.native.analysis.paths import Path

_ADDRESS_BITS = 47
_SEGMENT_PREFIXES = {0x64, 0x65}  # these add a base that is in no general register


def with_pointer(evidence: Evidence, memory: Memory, registers: Registers, address: int | None) -> Evidence:
    """Adds the pointer that the instruction went through. `address` is the signal's, if it has one."""
    if address is None and (destination := attempt(lambda: _wild_destination(memory, registers))) is not None:
        return replace(evidence, access=Access.EXECUTE, pointer=destination)
    return replace(evidence, pointer=attempt(lambda: _base_pointer(memory, registers, address)))


def operand_address(memory: Memory, registers: Registers) -> int | None:
    """Gives the address that the instruction uses; on AArch64, only for a plain load or store."""
    if memory.arch.name == "aarch64":
        word = memory.u32(registers.pc)
        base = registers.value(memory.arch, word >> 5 & 31) if word & 0x3F000000 == 0x39000000 else None
        return None if base is None else base + ((word >> 10 & 0xFFF) << (word >> 30))
    found = _operand(memory, registers) if memory.arch.name == "x86_64" and access_at(memory, registers.pc) else None
    return found[1] if found else None


def _base_pointer(memory: Memory, registers: Registers, address: int | None) -> int | None:
    """Gives the base register of the instruction's operand, if that operand is what faulted."""
    if memory.arch.name != "x86_64" or registers.pc == address:
        return None
    base, used = _operand(memory, registers) or (None, 0)
    return base if base is None or used == address or (address is None and _is_wild(base) and _is_wild(used)) else None


def _operand(memory: Memory, registers: Registers) -> tuple[int | None, int] | None:
    """Gives the pointer in the base register, if that is sure to be one, and the whole address."""
    try:
        code = Encoding(memory.read(registers.pc, MAX_LENGTH), registers.pc)
    except IndexError:
        return None
    operand = code.address
    if operand is None or code.prefixes & _SEGMENT_PREFIXES:
        return None
    base, index = (0 if one is None else registers.value(memory.arch, one) for one in (operand.base, operand.scaled))
    if base is None or index is None:
        return None
    # The index may be the pointer, as it is for an address that Java code gives to Unsafe.
    is_pointer = operand.base is not None and (base or not index or operand.scale != 1)
    return base if is_pointer else None, (base + index * operand.scale + operand.displacement) % (1 << 64)


def _wild_destination(memory: Memory, registers: Registers) -> int | None:
    """Gives where a call, jump or return would go, if the CPU refuses that before it goes."""
    if memory.arch.name != "x86_64":
        return None
    path, instruction = Path.of(memory, x86_64, registers), x86_64.decode(memory, registers.pc)
    path.apply(instruction.effects)
    destination = path.destination(instruction) if instruction.flow in (Flow.CALL, Flow.JUMP, Flow.RETURN) else None
    return destination if destination is not None and _is_wild(destination) else None


def _is_wild(address: int) -> bool:
    return address >> _ADDRESS_BITS not in (0, (1 << 64 - _ADDRESS_BITS) - 1)
