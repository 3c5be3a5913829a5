"""The one loop: step, check, and recover from the anchor."""

from __future__ import annotations

from contextlib import suppress

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Site, StackFrame
from dbgplugin.model.options import Mode
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.native.unwind.rules import Step
from dbgplugin.walk.code_points import CodePoint, Role
from dbgplugin.walk.java_step import JavaStep
from dbgplugin.walk.native_step import NativeStep, UnknownCodeError
from dbgplugin.walk.state import DepthError, WalkState

MAX_STEPS_WITHOUT_RISING = 32
MAX_RECOVERIES = 100_000
_INTO_JAVA = (Via.JAVA_FRAME, Via.ANCHOR, Via.DEOPTIMIZATION)


class StackPointerError(TargetError):
    reason = StopReason.BAD_STACK_POINTER


class Walker:
    """Walks threads, for one stop. Without a JVM it walks native frames alone."""

    def __init__(self, arch: Arch, native: NativeStep, jvm: Jvm | None) -> None:
        self._arch = arch
        self._native = native
        self.java = JavaStep(jvm) if jvm else None
        self._tabled: dict[int, tuple[Site, Step]] = {}  # native return addresses that a table has a rule for

    def walk(self, start: Registers | Stop, state: WalkState) -> None:
        """Walks a thread from `start`, its registers or why there are none. What goes wrong ends up in the state."""
        if isinstance(start, Registers) and start.pc == start.sp == 0 and state.thread is None:
            return  # it never leaves the kernel, as io_uring's threads don't, and so has no frames
        if self.java and state.thread:
            try:
                state.anchor = self.java.thread_anchor(state.thread.address)
            except TargetError:
                state.anchor = None  # it is only needed if something else fails
        registers = self._recover(start, state) if isinstance(start, Stop) else start
        for _ in range(MAX_RECOVERIES):
            if registers is None:
                return
            try:
                self._follow(registers, state)
                return
            except DepthError as error:
                state.stopped(error.as_stop())
                return
            except TargetError as error:
                registers = self._recover(error.as_stop(), state)

    def _recover(self, stop: Stop, state: WalkState) -> Registers | None:
        """Finds the way back into the Java frames after a gap, by the anchor."""
        anchor, state.anchor = state.anchor, None
        if anchor:
            state.gap(stop)
        else:
            state.stopped(stop)
        return anchor

    def _follow(self, registers: Registers, state: WalkState) -> None:
        java, flat_steps = self.java, 0
        while True:
            point = java.points.at(registers.pc) if java else None
            if java and point:
                registers = self._at_anchor(point, registers, state)
                caller = java.step(point, registers, state)
            elif registers.via in _INTO_JAVA:
                raise UnknownCodeError(f"a Java frame returns to {registers.pc:#x}, which is not in the JVM's code")
            else:
                caller = self._native.step(registers, state)
                self._check_before_anchor(registers, caller, state)
                if caller and caller.via == Via.CFI and not registers.interrupted and state.mode == Mode.MIXED:
                    self._tabled[registers.pc] = state.frames[-1].site, self._native.unwinder.step_for(registers)
            if caller is None:
                return
            if caller.sp <= registers.sp:
                flat_steps += 1
            self._check(registers, caller, state, flat_steps)
            if java and caller.via == Via.JAVA_FRAME:
                registers = self._run_of_java_frames(java, caller, state)
            else:
                registers = self._run_of_native_frames(caller, state)

    # Nearly all frames are ordinary calls at addresses already met. These two loops take only those, and leave
    # anything else, errors included, to the ordinary step.

    def _run_of_native_frames(self, registers: Registers, state: WalkState) -> Registers:
        if registers.interrupted or registers.via in _INTO_JAVA or state.mode != Mode.MIXED:
            return registers
        tabled, frames, misaligned = self._tabled, state.frames, self._arch.word_size - 1
        top = state.anchor.sp if state.anchor else 1 << 64
        with suppress(TargetError):
            while (known := tabled.get(registers.pc)) and len(frames) < state.max_depth:
                caller = known[1](registers)
                if caller is None or not registers.sp < caller.sp <= top or caller.sp & misaligned:
                    break
                frames.append(StackFrame(known[0], registers))
                registers = caller
        return registers

    def _run_of_java_frames(self, java: JavaStep, registers: Registers, state: WalkState) -> Registers:
        if state.anchor is not None or state.thread is None:
            return registers
        known, frames, top = java.points.known, state.frames, state.thread.stack_high
        interpreted, fixed_frame_caller = java.jvm.frames.interpreted, java.jvm.frames.fixed_frame_caller
        misaligned, max_depth = self._arch.word_size - 1, state.max_depth
        compiled_role, interpreted_role = Role.COMPILED, Role.INTERPRETED
        with suppress(TargetError):
            while (point := known.get(registers.pc)) and len(frames) <= max_depth:
                if point.role is interpreted_role:
                    method, bcp, caller = interpreted(registers)
                    site = point.interpreted.get((method, bcp))
                    if site is None or not registers.sp < caller.sp <= top or caller.sp & misaligned:
                        break
                    frames.append(StackFrame(site, registers))
                elif point.role is compiled_role:
                    caller = fixed_frame_caller(registers, point.blob.frame_size)
                    if point.blob.size_slot or not registers.sp < caller.sp <= top:
                        break
                    for site in point.sites:
                        frames.append(StackFrame(site, registers))
                else:
                    break
                registers = caller
        state.check_depth()
        return registers

    def _at_anchor(self, point: CodePoint, registers: Registers, state: WalkState) -> Registers:
        """Prefers the anchor to the registers, where it describes this very frame."""
        anchor = state.anchor
        if anchor is None:
            return registers
        # Generated code that has set the anchor but not yet called has no return address under it.
        if anchor.sp < registers.sp or (registers.interrupted and anchor.sp == registers.sp):
            state.anchor = None
        if state.anchor is None or registers.interrupted or not point.blob.code_start <= anchor.pc < point.blob.end:
            return registers
        state.anchor = None
        if registers.via in _INTO_JAVA:
            return registers
        is_interpreted = point.role in (Role.INTERPRETED, Role.IN_INTERPRETER)
        sp = registers.sp if is_interpreted else anchor.sp
        return Registers(registers.pc, sp, anchor.fp or registers.fp, Via.ANCHOR, registers.others)

    def _check_before_anchor(self, registers: Registers, caller: Registers | None, state: WalkState) -> None:
        """Checks that native frames lead to the anchor's Java frame, and neither end before it nor pass it."""
        anchor, thread = state.anchor, state.thread
        if anchor is None or thread is None:
            return
        if caller is None:
            raise UnknownCodeError("the native frames end before they reach the Java code that called them")
        if thread.stack_low <= registers.sp <= anchor.sp < caller.sp and not caller.interrupted:
            raise StackPointerError("the native frames pass over the Java code that called them")

    def _check(self, registers: Registers, caller: Registers, state: WalkState, flat_steps: int) -> None:
        if caller.sp % self._arch.word_size and not caller.interrupted:
            raise StackPointerError(f"the caller's stack pointer {caller.sp:#x} is not aligned")
        if flat_steps > MAX_STEPS_WITHOUT_RISING or (caller.sp, caller.pc) == (registers.sp, registers.pc):
            raise StackPointerError(f"the frames at {caller.sp:#x} go round in a cycle")
        # A signal may have come from another stack, and interrupted code may have no frame, or half of one.
        may_stay = caller.interrupted or registers.interrupted or Via.CODE_ANALYSIS in (caller.via, registers.via)
        # On ppc64le, glibc calls the vDSO with no frame of its own.
        may_stay = may_stay or (caller.sp == registers.sp and caller.via == Via.CFI and self._arch.link is not None)
        if caller.sp <= registers.sp and not may_stay and caller.via not in (Via.DEOPTIMIZATION, Via.CONTINUATION):
            raise StackPointerError(f"the caller's stack pointer {caller.sp:#x} is not above {registers.sp:#x}")
        thread = state.thread
        if thread and caller.via in _INTO_JAVA and thread.stack_low <= registers.sp <= thread.stack_high < caller.sp:
            raise StackPointerError(f"the caller's stack pointer {caller.sp:#x} is outside the thread's stack")
