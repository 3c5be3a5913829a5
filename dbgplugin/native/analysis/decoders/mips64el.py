"""What MIPS64 instructions, up to release 5, do to the general registers.

A transfer and the instruction in its delay slot count as one. A thread never stops between the two.
"""

from __future__ import annotations

from dbgplugin.arch.linux_mips64el import RA
from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.instruction import TEMP, Effect, Flow, Instruction, Op, Sum, clobbers, signed, with_bits

RESULT_REGISTER = 2
CALL_SIZES: tuple[int, ...] = (8,)
CALL_ALIGNMENT = 16

_Effects = tuple[Effect, ...]
_SPECIAL, _REGIMM, _J, _JAL, _BEQ, _ORI, _LUI, _DADDIU, _SPECIAL2, _SPECIAL3, _LD, _SD = (
    0, 1, 2, 3, 4, 13, 15, 25, 28, 31, 55, 63
)  # fmt: skip
_JR, _JALR, _SYSCALL, _BREAK, _OR, _DADDU, _DSUBU = 8, 9, 12, 13, 37, 45, 47
_WRITES_RT = frozenset({*range(8, 16), *range(24, 28), *range(32, 40), 48, 52, 56, 60})
_SPECIAL_WRITES_NONE = frozenset({15, 17, 19, *range(24, 32), *range(48, 55)})  # sync, hi and lo, and traps


def decode(memory: Memory, pc: int) -> Instruction:
    word = memory.u32(pc)
    if pc % 4 or (word >> 26 == _SPECIAL and word & 63 == _BREAK) or word & 0xFFFF003F == 0x34:  # teq zero, zero
        return Instruction(4, flow=Flow.HALT)
    transfer = _transfer(word, pc)
    if transfer is None:
        return Instruction(4, _effects(word))
    return transfer._replace(effects=transfer.effects + _effects(memory.u32(pc + 4)))


def _transfer(word: int, pc: int) -> Instruction | None:
    opcode, rs, rt, target = word >> 26, word >> 21 & 31, word >> 16 & 31, pc + 4 + 4 * signed(word, 16)
    if opcode == _SPECIAL and word & 63 in (_JR, _JALR):
        flow = Flow.CALL if word >> 11 & 31 else Flow.RETURN if rs == RA else Flow.JUMP
        return Instruction(8, (Effect(Op.SET, TEMP, Sum(rs)),), flow)
    if opcode in (_J, _JAL):
        return Instruction(8, (), Flow.JUMP if opcode == _J else Flow.CALL, pc + 4 & -1 << 28 | word << 2 & 0xFFFFFFF)
    if opcode == _REGIMM and not rt & 12:
        return Instruction(8, (), Flow.CALL if rt & 16 else Flow.JUMP if (rs, rt) == (0, 1) else Flow.BRANCH, target)
    if opcode & ~19 == _BEQ or (opcode in (17, 18) and rs == 8):
        return Instruction(8, (), Flow.JUMP if opcode == _BEQ and rs == rt else Flow.BRANCH, target)
    return None


def _effects(word: int) -> _Effects:
    return tuple(effect for effect in _effects_with_zero(word) if effect.register or effect.op is Op.STORE)


def _effects_with_zero(word: int) -> _Effects:
    opcode, rs, rt, rd, function = word >> 26, word >> 21 & 31, word >> 16 & 31, word >> 11 & 31, word & 63
    address = Sum(rs or None, signed(word, 16))
    if opcode in (_DADDIU, _LD, _SD) or (opcode == 9 and not rs):
        return (Effect({_LD: Op.LOAD, _SD: Op.STORE}.get(opcode, Op.SET), rt, address),)
    if opcode == _LUI:
        return (Effect(Op.SET, rt, Sum(None, address.displacement << 16)),)
    if opcode == _ORI:
        return Effect(Op.SET, rt, Sum(rs or None)), *with_bits(rt, word & 0xFFFF, word & 0xFFFF)
    if opcode == _SPECIAL:
        if function in (_DADDU, _DSUBU) or (function == _OR and not rt):
            return (Effect(Op.SET, rd, Sum(rs or None, 0, rt or None, -1 if function == _DSUBU else 1)),)
        if function == _SYSCALL:
            return clobbers(1, 2, 3, *range(7, 16), 24, 25)
        return () if function in _SPECIAL_WRITES_NONE else clobbers(rd)
    if opcode == _SPECIAL2 or (opcode == _SPECIAL3 and function in (32, 36)):
        return clobbers(rd)
    reads_coprocessor = opcode in (16, 17, 18) and rs < 4
    return clobbers(rt) if opcode in _WRITES_RT or opcode == _SPECIAL3 or reads_coprocessor else ()
