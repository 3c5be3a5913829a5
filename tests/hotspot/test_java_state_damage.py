"""Damage aimed at the very bytes that threads, locks and locals are read from costs details, never frames."""

import random
from unittest.mock import patch

import pytest

from dbgplugin.hotspot.context import describe_jvm
from dbgplugin.hotspot.threads.virtual_threads import unmounted
from dbgplugin.hotspot.values.annotate import annotate
from dbgplugin.model.options import WalkOptions
from dbgplugin.records.walked import report_of
from dbgplugin.render.json import json_report
from dbgplugin.render.text import jstack
from dbgplugin.render.text import report as text
from dbgplugin.targets.core.opening import open_core
from dbgplugin.walk.session import Session
from tests.support.holdings import ZGC, fibers, holdings

ROUNDS = 25
READS_DAMAGED = 0.004
CORES = {
    "8": lambda: holdings(8, (), "dump"),
    "17-zgc": lambda: holdings(17, ZGC, "move"),
    "25-zgc": lambda: holdings(25, ZGC, "move"),
    "25-virtual": lambda: fibers(25),
}


@pytest.mark.parametrize("name", CORES)
def test_any_bytes_give_a_report(name):
    with open_core(str(CORES[name]().path)) as target:
        session = Session(target, target.search)
        report = session.walk(WalkOptions(virtual=True, locals=True))
        jvm, intact = session.jvm, "".join(json_report.render(report_of(report)))
        read, chance = jvm.memory.read, random.Random(name)
        virtual = {thread.name: thread for thread in unmounted(jvm)[0]}
        stacks = [stack for stack in report.threads if not stack.name.startswith("#")]

        def damaged(address, size):
            data = read(address, size)
            if chance.random() > READS_DAMAGED or not size:
                return data
            flipped = int.from_bytes(data, "little") ^ 1 << chance.randrange(8 * size)
            return chance.choice(
                [bytes(size), b"\xff" * size, chance.randbytes(size), flipped.to_bytes(size, "little")]
            )

        outputs = set()
        for _ in range(ROUNDS):
            session.resumed()
            jvm = session.jvm
            jvm.threads.addresses()
            with patch.object(jvm.memory, "read", damaged):
                report.jvm = describe_jvm(jvm)
                walked = [(s, jvm.threads.find(s.tid, None) if s.tid else virtual[s.name]) for s in stacks]
                cycles = annotate(jvm, walked, with_locals=True)
            report.deadlocks = [[member.name for member in cycle] for cycle in cycles]
            report.deadlock_ids = [[member.java_id for member in cycle] for cycle in cycles]
            report.threads = stacks
            assert "".join(jstack.render(report)).count("\tat ") > 100
            assert "".join(text.render(report_of(report))).encode()
            outputs.add("".join(json_report.render(report_of(report))))
        assert len(outputs - {intact}) > ROUNDS // 2
