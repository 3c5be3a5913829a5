"""Applying rules and expressions, on stacks built here."""

import random
import struct

import pytest

from dbgplugin.arch.aarch64 import LR
from dbgplugin.arch.linux_aarch64 import LINUX_AARCH64
from dbgplugin.arch.linux_x86_64 import LINUX_X86_64
from dbgplugin.arch.x86_64 import R12, R13, RAX, RBP, RBX, RIP, RSP
from dbgplugin.model.errors import CorruptError, UnwindError
from dbgplugin.model.registers import Registers, Via
from dbgplugin.native.unwind.expressions import evaluate
from dbgplugin.native.unwind.rules import How, Rule, Saved, compile_step
from tests.support.images import memory_of

pytestmark = pytest.mark.portable
SP = 0x10000
STACK = struct.pack("<64Q", *range(100, 164))
MEMORY = memory_of(LINUX_X86_64, SP, STACK)
MINUS = 1 << 64


def state(registers):
    return registers.pc, registers.sp, registers.fp, dict(registers.others), registers.interrupted


def test_a_caller_knows_only_its_callee_saved_registers():
    top = Registers.of_interrupted(LINUX_X86_64, {RIP: 1, RSP: SP, RBP: 2, RAX: 3, RBX: 4, R12: 5})
    rule = Rule(RSP, 24, RIP, {RIP: Saved(How.AT, -8), RBX: Saved(How.AT, -24)})
    assert state(compile_step(rule, MEMORY)(top)) == (102, SP + 24, 2, {RBX: 100, R12: 5}, False)


def test_the_one_read_path_agrees_with_the_general_one():
    chance = random.Random(1)
    for _ in range(300):
        numbers = [RIP, *chance.sample([RBP, RBX, R12, R13, RAX], chance.randrange(5))]
        saved = {n: Saved(How.AT, at) for n, at in zip(numbers, chance.sample(range(-128, 0, 8), len(numbers)))}
        base = chance.choice([RSP, RBP])
        start = Registers(1, SP, SP + 64, Via.CFI, {R12: 7}, chance.random() < 0.5)
        as_expression = bytes([0x70 + base, 0x80, 0x01])
        common, general = (compile_step(Rule(base, 128, RIP, saved, cfa), MEMORY) for cfa in (None, as_expression))
        assert state(common(start)) == state(general(start))


@pytest.mark.parametrize(("number", "name"), [(RBP, "rbp"), (RBX, "rbx")])
def test_a_rule_that_needs_an_unknown_register_fails(number, name):
    step = compile_step(Rule(number, 16, RIP, {RIP: Saved(How.AT, -8)}), MEMORY)
    with pytest.raises(UnwindError, match=f"needs {name}"):
        step(Registers(1, SP, None, Via.CFI))


def test_a_register_declared_undefined_is_forgotten():
    rule = Rule(RSP, 8, RIP, {RIP: Saved(How.AT, -8), RBX: Saved(How.UNDEFINED), R12: Saved(How.IN, RBX)})
    assert compile_step(rule, MEMORY)(Registers(1, SP, 2, Via.CFI, {RBX: 3})).others == {R12: 3}


def test_only_an_undefined_return_address_ends_a_stack():
    registers = Registers(1, SP, 2, Via.CFI)
    assert compile_step(Rule(RSP, 8, RIP, {RIP: Saved(How.UNDEFINED)}), MEMORY)(registers) is None
    with pytest.raises(UnwindError):
        compile_step(Rule(RSP, 8, RIP, {}), MEMORY)(registers)


def test_the_link_register_serves_only_an_interrupted_frame_and_loses_its_signature():
    step = compile_step(Rule(LINUX_AARCH64.sp, 0, LR, {}), memory_of(LINUX_AARCH64, SP, STACK))
    others = {LR: 0x0055_0000_0000_4000}
    assert state(step(Registers(1, SP, 2, Via.SIGNAL, others, True))) == (0x4000, SP, 2, {}, False)
    with pytest.raises(UnwindError, match="needs x30"):
        step(Registers(1, SP, 2, Via.CFI, others))


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("7708 06", 101),  # the word at rsp + 8
        ("9207 10 9401", 102),
        ("09fb 32 1b", MINUS - 2),  # -5 / 2 rounds towards zero
        ("09f8 31 26", MINUS - 4),
        ("09f8 083c 25", 15),
        ("09ff 30 2d", 1),  # comparisons are signed
        ("31 32 33 17 1c 1c", 4),  # rot leaves 3 1 2
        ("31 32 16 1c", 1),
        ("35 36 14 1502 22 22 16 13", 16),
        ("117f 19 2305", 6),
        ("30 35 16 2302 16 31 1c 12 28f6ff 13", 10),  # a loop of five turns
        ("31 2f0100 32 96", 1),
    ],
)
def test_expressions(code, value):
    assert evaluate(bytes.fromhex(code), MEMORY, {RSP: SP}.__getitem__) == value


@pytest.mark.parametrize("code", ["", "22", "31 30 1b", "2ffdff", "2f00f0", "0c01"])
def test_senseless_or_endless_expressions_are_refused(code):
    with pytest.raises(CorruptError):
        evaluate(bytes.fromhex(code), MEMORY, {}.__getitem__)
