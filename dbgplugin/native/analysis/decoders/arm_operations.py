"""What ARM and Thumb instructions have in common. `pc` here is the value that the pc reads as."""

from __future__ import annotations

from enum import Enum, auto

from dbgplugin.arch.linux_arm import LR, PC, SP
from dbgplugin.native.analysis.instruction import TEMP, Effect, Flow, Instruction, Op, Sum, clobbers, with_bits

Effects = tuple[Effect, ...]
UNDEFINED = (Effect(Op.CLOBBER, PC), Effect(Op.CLOBBER, PC))  # stands for a trap until `finished` sees it


class Operation(Enum):
    MOVE = auto()
    MOVE_NOT = auto()
    ADD = auto()
    SUBTRACT = auto()
    AND = auto()
    CLEAR = auto()
    OR = auto()
    COMPARE = auto()
    OTHER = auto()


def finished(size: int, effects: Effects) -> Instruction:
    """Makes an instruction of its effects. Any that writes to the pc is a jump."""
    if effects is UNDEFINED:
        return Instruction(size, flow=Flow.HALT)
    write = next((effect for effect in effects if effect.register == PC and effect.op is not Op.STORE), None)
    if write is None:
        return Instruction(size, effects)
    is_return = write.operand == Sum(LR) if write.op is Op.SET else write.op is Op.LOAD and write.operand.base == SP
    effects = tuple(effect._replace(register=TEMP) if effect is write else effect for effect in effects)
    return Instruction(size, effects, Flow.RETURN if is_return else Flow.JUMP)


def conditional(instruction: Instruction) -> Instruction:
    """Makes an instruction conditional.

    A call is read as taken. So is a push, as in a loop, and a pop, as the other arm of a conditional return.
    """
    size, effects, flow, target, _ = instruction
    if flow is Flow.CALL:
        return instruction
    if flow in (Flow.JUMP, Flow.RETURN):
        return instruction._replace(is_conditional=True) if target is None else instruction._replace(flow=Flow.BRANCH)
    if effects and effects[0].op in (Op.LOAD, Op.STORE) and effects[-1].register == SP:
        return instruction
    return Instruction(size, clobbers(*(register for op, register, _ in effects if op is not Op.STORE)))


def constant(value: int) -> Sum:
    return Sum(None, value)


def shifted(register: int, kind: int, amount: int, pc: int) -> Sum | None:
    """The value of a shifted register; None unless it is shifted left."""
    if kind:
        return None
    return constant(pc << amount) if register == PC else Sum(None, 0, register, 1 << amount)


def plus(base: int, offset: Sum, sign: int, pc: int) -> Sum:
    displacement = sign * offset.displacement + (pc if base == PC else 0)
    scale = 1 if offset.scaled is None else sign * offset.scale
    return Sum(None if base == PC else base, displacement, offset.scaled, scale)


def operate(operation: Operation, result: int, first: int, second: Sum | None, pc: int) -> Effects:
    if operation is Operation.COMPARE:
        return ()
    if second is None or operation is Operation.OTHER:
        return clobbers(result)
    if operation is Operation.MOVE:
        return (
            Effect(Op.SET, result, Sum(second.scaled) if second.scaled is not None and second.scale == 1 else second),
        )
    if operation in (Operation.ADD, Operation.SUBTRACT):
        return (Effect(Op.SET, result, plus(first, second, 1 if operation is Operation.ADD else -1, pc)),)
    if second.scaled is not None or PC in (result, first if operation is not Operation.MOVE_NOT else 0):
        return clobbers(result)
    bits, copy = second.displacement, Effect(Op.SET, result, Sum(first))
    if operation is Operation.MOVE_NOT:
        return (Effect(Op.SET, result, constant(~bits)),)
    if operation is Operation.OR:
        return copy, *with_bits(result, bits, bits)
    return copy, Effect(Op.AND, result, constant(bits if operation is Operation.AND else ~bits))


def move_half(result: int, value: int, is_top: int) -> Effects:
    if result == PC:
        return UNDEFINED
    return with_bits(result, 0xFFFF0000, value << 16) if is_top else (Effect(Op.SET, result, constant(value)),)


def transfer(
    op: Op | None, registers: list[int], base: int, moved: Sum | None, is_before: int, updates: int
) -> Effects:
    """Loads or stores consecutive words at `moved`, or else at the base.

    `op` is CLOBBER or None for a narrower load or store.
    """
    address = moved if is_before else Sum(base)
    update = (Effect(Op.SET, base, moved),) if moved else clobbers(base)
    after = update if updates and base != PC and not (op is Op.LOAD and base in registers) else ()
    if op is None or (address is None and op is Op.STORE):
        return after
    if address is None or op is Op.CLOBBER:
        return *after, *clobbers(*registers)
    words = [
        Effect(op, register, address._replace(displacement=address.displacement + 4 * index))
        for index, register in enumerate(registers)
    ]
    if op is Op.STORE:
        return *words, *after
    return *sorted(words, key=lambda load: load.register in (base, address.scaled)), *after


def transfer_many(is_load: int, mask: int, base: int, is_up: int, is_before: int, updates: int) -> Effects:
    registers = [number for number in range(16) if mask >> number & 1]
    size = 4 * len(registers)
    first = Sum(base, (4 if is_before else 0) if is_up else (0 if is_before else 4) - size)
    effects = transfer(Op.LOAD if is_load else Op.STORE, registers, base, first, True, False)
    if updates and base != PC and not (is_load and base in registers):
        effects += (Effect(Op.SET, base, Sum(base, size if is_up else -size)),)
    return effects


def coprocessor(word: int) -> Effects:
    """Decodes an instruction for floating-point or system registers, which both sets spell alike."""
    high, low, is_load = word >> 16 & 15, word >> 12 & 15, word >> 20 & 1
    if word >> 25 & 1:
        return clobbers(low) if word & 0x01100010 == 0x00100010 and low != PC else ()
    if word >> 21 & 15 == 2:
        return clobbers(*{low, high} - {PC}) if is_load else ()
    step = 4 * (word & 0xFF) * (1 if word >> 23 & 1 else -1)
    return (Effect(Op.SET, high, Sum(high, step)),) if word >> 21 & 1 and high != PC else ()


def vector_transfer(word: int) -> Effects:
    base = word >> 16 & 15
    return () if PC in (word & 15, base) else clobbers(base)
