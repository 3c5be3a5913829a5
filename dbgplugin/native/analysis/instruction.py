"""An instruction, reduced to what it does to word-sized registers and to the flow of control."""

from __future__ import annotations

from enum import Enum, auto
from typing import Protocol

from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple

TEMP = -1  # a register of our own: it carries immediates, and the destination of an indirect transfer


class Sum(NamedTuple):
    """base + index * scale + displacement, where base and index are registers."""

    base: int | None
    displacement: int = 0
    scaled: int | None = None
    scale: int = 1


class Op(Enum):
    SET = auto()  # register = operand
    AND = auto()  # register &= operand
    LOAD = auto()  # register = [operand]
    STORE = auto()  # [operand] = register
    CLOBBER = auto()  # register = unknown


class Effect(NamedTuple):
    op: Op
    register: int
    operand: Sum = Sum(None)


class Flow(Enum):
    NEXT = auto()
    BRANCH = auto()  # to the target, or to the next instruction
    JUMP = auto()
    CALL = auto()  # its effects leave out the saving of the return address
    RETURN = auto()
    HALT = auto()  # a trap, or bytes that are no instruction


class Instruction(NamedTuple):
    size: int
    effects: tuple[Effect, ...] = ()
    flow: Flow = Flow.NEXT
    target: int | None = None  # None for an indirect transfer, whose effects leave the destination in TEMP
    is_conditional: bool = False  # of a return or an indirect jump: it may also do nothing


class Decoder(Protocol):
    """A module under `analysis/decoders`, named as its CPU is."""

    RESULT_REGISTER: int
    CALL_SIZES: tuple[int, ...]
    CALL_ALIGNMENT: int  # what the C ABI keeps sp a multiple of at a call

    def decode(self, memory: Memory, pc: int) -> Instruction: ...


def clobbers(*registers: int) -> tuple[Effect, ...]:
    return tuple(Effect(Op.CLOBBER, register) for register in registers)


def with_bits(register: int, mask: int, bits: int) -> tuple[Effect, ...]:
    """Replaces the bits of a mask."""
    return Effect(Op.AND, register, Sum(None, ~mask)), Effect(Op.SET, register, Sum(register, bits))


def signed(value: int, bits: int) -> int:
    """The low bits of an instruction's field, as two's complement."""
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def low_bits(register: int, bits: int, with_sign: bool = False) -> tuple[Effect, ...]:
    """Cuts a 64-bit register down to its low bits, and extends them again."""
    if bits >= 64:
        return ()
    keep, half = Effect(Op.AND, register, Sum(None, (1 << bits) - 1)), 1 << bits - 1
    if not with_sign:
        return (keep,)
    return Effect(Op.SET, register, Sum(register, half)), keep, Effect(Op.SET, register, Sum(register, -half))
