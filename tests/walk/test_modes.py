"""The four modes, --max-depth, and what a walk does when it cannot go on."""

import pytest

from dbgplugin.inputs.cores import open_core
from dbgplugin.model.errors import ReadError
from dbgplugin.model.options import WalkOptions
from dbgplugin.survey.session import Session
from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.cores import core
from tests.support.oracles import dumped_calls, walked_calls


@pytest.mark.parametrize("mode", ["vm", "dwarf", "fp"])
def test_other_modes_give_native_frames_then_all_java_frames(mode):
    made = core(17)
    report = core_report(made.path, "--mode", mode)
    for name, calls in dumped_calls(made.dump).items():
        if name.startswith("zoo-"):
            thread = thread_named(report, name)
            assert walked_calls(thread) == calls
            assert all("method" in frame for frame in thread["frames"][-len(calls) :])
            assert thread["frames"][0]["kind"] == "native"
            assert thread["complete"] or mode == "fp"
    assert report["crash"]["signal"] == "SIGSEGV"


def test_frame_pointers_never_pass_off_a_skipped_frame_as_complete():
    thread = thread_named(core_report(core(17).path, "--mode", "fp"), "zoo-callback")
    assert "zoo_act" not in frame_names(thread)
    assert not thread["complete"]


@pytest.mark.parametrize("depth", [1, 5, 14, 20])
def test_max_depth_cuts_and_says_so(depth):
    path = core(17).path
    whole, cut = (core_report(path, "--thread", "zoo-crash", *more) for more in ((), ("--max-depth", depth)))
    assert cut["threads"][0]["frames"] == whole["threads"][0]["frames"][:depth]
    assert (cut["threads"][0]["complete"], cut["threads"][0]["stop"]) == (False, "max-depth")
    assert cut["crash"]["signal"] == "SIGSEGV"


def test_a_stack_exactly_as_deep_as_the_limit_is_complete():
    path = core(17).path
    depth = len(core_report(path, "--thread", "zoo-crash")["threads"][0]["frames"])
    jstack_walk("core", path, "--thread", "zoo-crash", "--strict", "--max-depth", depth)
    jstack_walk("core", path, "--thread", "zoo-crash", "--strict", "--max-depth", depth - 1, status=1)


class WithHole:
    """A target that has lost one word."""

    def __init__(self, target, address):
        self._target, self._address = target, address

    def __getattr__(self, name):
        return getattr(self._target, name)

    def read(self, address, size):
        if address <= self._address < address + size:
            raise ReadError.at(self._address)
        return self._target.read(address, size)


def callback_frames_without_return_to(symbol):
    options = WalkOptions(thread="zoo-callback")
    with open_core(str(core(17).path)) as target:
        (whole,) = Session(target, target.search).survey(options).stacks
        frame = next(frame for frame in whole.frames if frame.site.symbol == symbol)
        (damaged,) = Session(WithHole(target, frame.registers.sp - 8), target.search).survey(options).stacks
    return whole, damaged, whole.frames.index(frame)


@pytest.mark.parametrize("symbol", ["zoo_act", "zoo_call_java"])
def test_the_anchor_recovers_the_java_frames_after_a_native_gap(symbol):
    whole, damaged, lost = callback_frames_without_return_to(symbol)
    assert damaged.stop.reason == "unreadable-memory"
    assert damaged.gaps == [lost]
    assert damaged.frames[lost].via == "anchor"
    assert [frame.site.pc for frame in damaged.frames[:lost]] == [frame.site.pc for frame in whole.frames[:lost]]
    java, recovered = ([(f.site.method, f.site.line) for f in stack.frames if f.is_java] for stack in (whole, damaged))
    assert recovered == java
