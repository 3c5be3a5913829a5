"""The loops that skip the plain step, and the sharing of frames, change nothing, even on a damaged stack."""

import random
import re
from unittest.mock import patch

import pytest

from dbgplugin.inputs.cores import open_core
from dbgplugin.model.options import WalkOptions
from dbgplugin.survey.session import Session
from dbgplugin.walk.similar import SimilarStacks
from dbgplugin.walk.walker import Walker
from tests.support.cli import core_report
from tests.support.cores import core
from tests.support.holdings import fibers
from tests.support.matrix import wide
from tests.support.oracles import wrong_threads
from tests.support.programs import Program

CORES = {"zoo": lambda: core(25), "zoo-8": lambda: core(8), "virtual": lambda: fibers(25)}
CORES["alike"] = lambda version=25, flags=(): core(version, "abort", flags, Program(("Alike.java",)))


def both_ways(session, **options):
    def walked():
        session.process.memory.forget()
        return session.survey(WalkOptions(virtual=True, **options)).report.threads

    fast = walked()
    with (
        patch.object(Walker, "_run_of_native_frames", lambda self, registers, state: registers),
        patch.object(Walker, "_run_of_java_frames", lambda self, java, registers, state: registers),
        patch.object(SimilarStacks, "find", lambda self, key, base: None),
    ):
        return fast, walked()


def damage(walk, chance):
    """New values for words by which frames are linked: in each stack, a few just under some frame's sp."""
    words = {}
    for stack in walk.stacks:
        for frame in chance.sample(stack.frames, min(len(stack.frames), chance.randrange(3))):
            other = chance.choice(stack.frames).registers
            value = chance.choice([0, other.pc, other.sp, other.sp + 1, other.fp or 0, chance.getrandbits(47)])
            words[(frame.registers.sp & -8) - 8 * chance.randrange(1, 4)] = value.to_bytes(8, "little")
    return words


@pytest.mark.parametrize(
    ("name", "rounds"), [("zoo", 3), ("alike", 2), *wide(("alike", 20), ("zoo", 40), ("zoo-8", 20), ("virtual", 10))]
)
def test_the_fast_paths_equal_the_plain_step(name, rounds):
    with open_core(str(CORES[name]().path)) as target:
        session, chance, read, words = Session(target, target.search), random.Random(name), target.read, {}
        walk = session.survey(WalkOptions(virtual=True, own_registers=True))
        for depth in ({}, {"max_depth": 12}):
            fast, plain = both_ways(session, **depth)
            assert fast == plain

        def damaged(address, size):
            data = bytearray(read(address, size))
            for at, word in words.items():
                if address <= at <= address + size - 8:
                    data[at - address : at - address + 8] = word
            return bytes(data)

        for _ in range(rounds):
            words = damage(walk, chance)
            with patch.object(target, "read", damaged):
                fast, plain = both_ways(session)
            assert fast == plain
            assert not all(thread.complete for thread in fast)


@pytest.mark.parametrize(("version", "flags"), [(25, ()), *wide((8, ()), (17, ("-Xint",)), (21, ("-Xcomp",)))])
def test_stacks_that_only_look_alike_share_no_frames(version, flags):
    sample = CORES["alike"](version, flags)
    report = core_report(sample.path)
    assert wrong_threads(report, sample.dump) == []
    frames = [frame for one in report["threads"] if one["name"].startswith("zoo-") for frame in one["frames"]]
    held = [int(lock["address"], 16) for frame in frames for lock in frame.get("locks", ())]
    dumped = [int(found, 16) for found in re.findall(r"<(\w+)> \(a java.lang.Object\)\n\tat Alike", sample.dump)]
    assert len(set(held)) == len(dumped) == 200
    with open_core(str(sample.path)) as target:
        stacks = Session(target, target.search).survey(WalkOptions()).stacks
    assert sum(stack.shared_from is not None for stack in stacks) > 50
    assert any(stack.shared_from and stack.own_frames[-1].site.method == "locked" for stack in stacks)
