"""Damage to the Java heap costs threads' details, locks and locals, never their frames, and is not passed over."""

import random
from unittest.mock import patch

import pytest

from dbgplugin.diagnose.diagnosis import diagnosed
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.model.options import WalkOptions
from dbgplugin.process.process import Process
from dbgplugin.render.json import json_report
from dbgplugin.render.text import jstack
from dbgplugin.render.text import report as text
from dbgplugin.survey.session import Session
from tests.support.cores import core
from tests.support.debuggers import in_gdb, report_in
from tests.support.holdings import ZGC, fibers, holdings
from tests.support.live import live_jvm
from tests.support.matrix import wide
from tests.support.programs import Program

ROUNDS = 10
READS_DAMAGED = 0.01
CORES = {
    "8": lambda: holdings(8, (), "dump"),
    "17-zgc": lambda: holdings(17, ZGC, "move"),
    "25-zgc": lambda: holdings(25, ZGC, "move"),
    "25-virtual": lambda: fibers(25),
}


class SpoiltMemory(Memory):
    heap, spoil = range(0), bytes

    def read(self, address, size):
        data = super().read(address, size)
        return self.spoil(data) if size and self.heap.start <= address < self.heap.stop else data


def session_on(target):
    return Session(target, process=Process(target, target.search, SpoiltMemory))


def walk_with(session, spoil, **options):
    """At a new stop, where whatever is read from the heap passes through `spoil`."""
    session.resumed()
    with patch.multiple(session.process.memory, heap=session.jvm.objects.addresses, spoil=spoil):
        return session.survey(WalkOptions(**options))


def stacks(walk):
    """Those that lie wholly outside the heap."""
    return {
        stack.tid: [(frame.registers.pc, frame.site.method, frame.site.line) for frame in stack.frames]
        for stack in walk.stacks
        if stack.tid and stack.carrier_start is None
    }


@pytest.mark.parametrize("name", ["8", *wide("17-zgc", "25-zgc", "25-virtual")])
def test_any_bytes_give_a_report(name):
    chance = random.Random(name)

    def spoil(data):
        if chance.random() > READS_DAMAGED:
            return data
        size = len(data)
        flipped = int.from_bytes(data, "little") ^ 1 << chance.randrange(8 * size)
        return chance.choice([bytes(size), b"\xff" * size, chance.randbytes(size), flipped.to_bytes(size, "little")])

    with open_core(str(CORES[name]().path)) as target:
        session = session_on(target)
        intact, again = (walk_with(session, bytes, virtual=True, locals=True) for _ in range(2))
        assert diagnosed(intact) == diagnosed(again)
        changed = 0
        for _ in range(ROUNDS):
            walk = walk_with(session, spoil, virtual=True, locals=True)
            assert stacks(intact).items() <= stacks(walk).items()
            report = diagnosed(walk)
            assert "".join([*jstack.render(report), *text.render(report), *json_report.render(report)]).encode()
            changed += report != diagnosed(intact)
    assert changed > ROUNDS // 2


def test_an_unreadable_heap_is_reported_at_that_stop_only():
    def refuse(data):
        raise ReadError("the heap is gone")

    with open_core(str(core(25).path)) as target:
        session = session_on(target)
        before, walk, after = (walk_with(session, spoil) for spoil in (bytes, refuse, bytes))
    assert stacks(walk) == stacks(before)
    assert [stack.state for stack in walk.stacks] == [stack.state and "UNKNOWN" for stack in before.stacks]
    assert diagnosed(walk).deadlocks == () != diagnosed(before).deadlocks
    for loss in ("threads' names, states", "deadlocks", "the locks that frames hold"):
        assert any(loss in warning and "may be missing: " in warning for warning in walk.report.warnings)
    assert diagnosed(after) == diagnosed(before)
    assert after.report.warnings == ()


@pytest.mark.wide
@pytest.mark.parametrize("version", [17, 25])
def test_a_state_is_right_or_unknown_while_a_full_collection_compacts(version):
    program = Program(("Compacting.java",))
    with live_jvm(version, program, ("-XX:+UseG1GC",)) as jvm:
        stop = "handle SIGSEGV nostop noprint pass", "break G1FullGCCompactTask::work"
        *_, output = in_gdb(
            *stop, "shell touch go", "continue", "jstack-walk --all --json --locals", pid=jvm.pid, cwd=jvm.folder
        )
    report = report_in(output)
    sleepers = [t for t in report["threads"] if any(frame.get("method") == "doze" for frame in t["frames"])]
    assert len(sleepers) == 20
    assert not any(frame.get("locks") or frame.get("locals") for thread in sleepers for frame in thread["frames"])
    assert "UNKNOWN" in {thread["state"] for thread in sleepers} <= {"UNKNOWN", "TIMED_WAITING"}
    assert any("the collector is moving objects" in warning for warning in report["warnings"])
