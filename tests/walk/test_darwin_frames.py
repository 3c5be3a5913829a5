"""Frames that the emulated Zoo does not have as it stands."""

import pytest

from dbgplugin.model.options import WalkOptions
from dbgplugin.model.registers import Registers
from dbgplugin.survey.session import Session
from dbgplugin.walk.native_step import NativeStep
from tests.support.darwin.build import link
from tests.support.darwin.jdks import TESTED, symbols
from tests.support.darwin.targets import SLIDE, SnapshotTarget, loaded
from tests.support.darwin.zoo import crashed_zoo

LOOP = """
.p2align 2
_caller: bl _loop
    brk #1
_loop: stp x29, x30, [sp, #-16]!
    mov x29, sp
Llap: ldr x8, [x0]
    blr x8
    cbnz x0, Llap
    ldp x29, x30, [sp], #16
    ret
.data
.p2align 4
_frame: .ascii "savedfp.savedlr."
"""


def altered(cpu, change):
    """A session over the crashed Zoo, whose memory passes through `change(address, data)`."""

    class Target(SnapshotTarget):
        def read(self, address, size):
            return change(address, super().read(address, size))

    return Session(Target(crashed_zoo(cpu, TESTED[cpu]).at_abort))


@pytest.mark.parametrize("cpu", TESTED)
def test_first_frames_are_known_without_their_names(cpu):
    """The names start and thread_start are blanked in the string tables."""
    session = altered(
        cpu, lambda address, data: data.replace(b"_start\0", b"\0start\0").replace(b"_thread\0s", bytes(9))
    )
    stacks = session.survey(WalkOptions()).stacks
    assert {(stack.frames[-1].site.module, stack.frames[-1].site.symbol, stack.stop) for stack in stacks} == {
        ("dyld", None, None),
        ("libsystem_pthread.dylib", None, None),
    }


@pytest.mark.parametrize("cpu", TESTED)
def test_a_lost_signal_context_costs_no_java_frames(cpu):
    size_of_mcontext = {"arm64": 816, "x86_64": 1032}[cpu].to_bytes(8, "little")
    snapshot = crashed_zoo(cpu, TESTED[cpu]).at_abort
    sp = snapshot.threads[snapshot.stopped]["sp" if cpu == "arm64" else "rsp"]
    session = altered(
        cpu, lambda at, data: data.replace(size_of_mcontext, bytes(8)) if 0 < at - sp + 4096 < 1 << 16 else data
    )
    stack = session.stack(snapshot.stopped)
    assert "no signal context" in stack.stop.detail
    assert [frame.site.method for frame in stack.frames if frame.is_java][:3] == ["inC", "inner", "middle"]


def test_a_call_in_an_earlier_lap_of_a_loop_is_not_taken_for_the_caller(tmp_path):
    (tmp_path / "loop.s").write_text(LOOP)
    path = link("arm64", tmp_path / "loop.s", tmp_path / "loop.dylib")
    at = {name: address + SLIDE for name, address in symbols(path).items()}
    data = path.read_bytes().replace(b"savedlr.", (at["_caller"] + 4).to_bytes(8, "little"))
    process, _ = loaded("arm64", path, data)
    arch = process.arch
    values = {arch.pc: at["_loop"] + 8, arch.sp: at["_frame"], arch.fp: at["_frame"], arch.link: at["_loop"] + 16}
    caller = NativeStep(process).unwinder.step(Registers.of_interrupted(arch, values))
    assert (caller.pc, caller.sp) == (at["_caller"] + 4, at["_frame"] + 16)
