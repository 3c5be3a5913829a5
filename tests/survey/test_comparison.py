"""How frames are paired with a debugger's, and what is made of those left over."""

import random

import pytest

from dbgplugin.model.comparison import Backtrace, DebuggerFrame
from dbgplugin.model.frames import Site, StackFrame
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.stack import Stack
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.survey.comparison import compare

pytestmark = pytest.mark.portable
JUNK = 7


def ours(pc, sp, kind="native", symbol="f", via=Via.CFI):
    site = Site(kind, pc, symbol=symbol) if kind == "native" else Site(kind, pc, class_name="C", method="m")
    return StackFrame(site, Registers(pc, sp, None, via))


def rows(frames, theirs, stop=None, gaps=(), cut=False, **options):
    stack = Stack(1, "t", frames, stop and Stop(stop, ""), list(gaps))
    backtrace = Backtrace([DebuggerFrame(*frame) for frame in theirs], cut)
    compared = compare("gdb", stack, backtrace, lambda pc: pc != JUNK, **options)
    return [(row.outcome.value, row.ours, row.theirs) for row in compared.rows]


def test_recursion_is_told_apart_by_position_on_the_stack():
    frames = [ours(1, sp, "interpreted") for sp in (100, 200, 300)]
    assert rows(frames, [(1, 300, None)]) == [("missed", 0, None), ("missed", 1, None), ("unnamed", 2, 0)]


def test_an_sp_that_is_only_near_counts_unless_another_is_exact():
    frames = [ours(1, 100), ours(2, 200), ours(3, 300)]
    assert rows(frames, [(2, 216, "f")])[1] == ("agreed", 1, 0)
    assert ("invented", None, 0) in rows(frames, [(2, 150, "f"), (2, 200, "f")])
    assert ("invented", None, 0) in rows(frames, [(2, 400, "f")])


def test_the_debugger_is_given_its_due():
    frames = [ours(1, 100, symbol=None), ours(2, 200)]
    theirs = [
        (1, 100, "inner", True),
        (1, 100, "named"),
        (5, 150, "g"),
        (2, 200, "f"),
        (JUNK, 208, None),
        (3, 300, "h"),
    ]
    assert [row[0] for row in rows(frames, theirs, StopReason.NO_UNWIND_RULE, gaps=[1])] == [
        *("debugger_only", "debugger_named", "debugger_only", "agreed", "invented", "debugger_only")
    ]
    assert [row[0] for row in rows(frames, theirs)].count("invented") == 3


def test_neither_a_guess_nor_a_mode_that_leaves_frames_out_refutes_the_debugger():
    theirs = [(1, 100, "f"), (5, 150, "g"), (2, 200, "f")]
    assert ("debugger_only", None, 1) in rows([ours(1, 100), ours(2, 200, via=Via.FRAME_POINTER)], theirs)
    java = [ours(1, 100, "compiled"), ours(2, 200, "compiled")]
    assert ("debugger_only", None, 1) in rows(java, theirs, interleaved=False)


def test_what_lies_past_a_cut_is_not_held_against_either():
    assert rows([ours(1, 100)], [(1, 100, "f"), (2, 200, "g")], StopReason.MAX_DEPTH) == [("agreed", 0, 0)]
    assert rows([ours(1, 100), ours(2, 200)], [(1, 100, "f")], cut=True) == [("agreed", 0, 0)]


def test_every_frame_of_both_sides_has_one_row_in_order():
    dice = random.Random(2)
    for _ in range(500):
        kinds = dice.choices(("native", "inlined", "compiled"), k=dice.randrange(8))
        frames = [ours(dice.randrange(3), 16 * at, kind) for at, kind in enumerate(kinds)]
        places = [(dice.randrange(3), dice.choice((None, 8 * dice.randrange(16)))) for _ in range(dice.randrange(8))]
        aligned = rows(frames, [(*place, "f", dice.random() < 0.2) for place in places])
        assert [row[1] for row in aligned if row[1] is not None] == list(range(len(frames)))
        assert [row[2] for row in aligned if row[2] is not None] == list(range(len(places)))
