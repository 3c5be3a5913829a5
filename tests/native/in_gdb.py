"""Runs inside gdb, for test_against_gdb.py."""

import json

import gdb

from dbgplugin.model.registers import Registers
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process
from dbgplugin.targets.gdb.target import GdbTarget, read_registers


def show(result):
    print("\nRESULT", json.dumps(result))


def gdb_frames():
    frame = gdb.newest_frame()
    for _ in range(100):
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            yield frame
        frame = frame.older()
        if frame is None:
            return


def every_thread():
    stacks = {}
    for thread in gdb.selected_inferior().threads():
        thread.switch()
        stacks[thread.ptid[1]] = [frame.pc() for frame in gdb_frames()]
    return stacks


def our_frames(process, unwinder):
    process.resumed()
    registers = Registers.of_interrupted(process.arch, read_registers(process.arch, gdb.newest_frame()))
    while registers:
        yield registers
        registers = unwinder.step(registers)


def step_and_compare():
    """The pc, sp and callee-saved registers of every frame, at every instruction from plain_realigned to plain_done."""
    for command in ("handle SIGUSR1 nostop noprint pass", "break *plain_realigned", "break *plain_tick", "run"):
        gdb.execute(command, to_string=True)
    process = Process(GdbTarget(gdb.selected_inferior()))
    arch, unwinder = process.arch, NativeUnwinder(process)
    numbers = [arch.pc, arch.sp, *sorted(arch.callee_saved)]
    differences, seen = [], set()
    while gdb.newest_frame().name() != "plain_done":
        frames = list(our_frames(process, unwinder))
        ours = [[registers.value(arch, number) for number in numbers] for registers in frames]
        theirs = [[read_registers(arch, frame).get(number) for number in numbers] for frame in gdb_frames()]
        if ours != theirs:
            differences.append({"ours": ours, "gdb": theirs})
        site = unwinder.site(frames[0])
        seen |= {site.module, site.kind, "plt" if "@plt" in (gdb.newest_frame().name() or "") else ""}
        deep_in_linker = sum(unwinder.site(frame).module.startswith("ld-") for frame in frames) > 1
        gdb.execute("finish" if deep_in_linker else "stepi", to_string=True)
    return {"differences": differences[:2], "seen": sorted(seen)}
