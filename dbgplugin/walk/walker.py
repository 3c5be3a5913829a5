"""The one loop: step, check, and recover from the anchor."""

from __future__ import annotations

from contextlib import suppress

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Site, StackFrame
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.native.unwind.rules import Step
from dbgplugin.walk.java_step import JavaStep
from dbgplugin.walk.native_step import NativeStep, UnknownCodeError
from dbgplugin.walk.places import Place, Role
from dbgplugin.walk.trail import DepthError, Trail

MAX_STEPS_WITHOUT_RISING = 32
MAX_RECOVERIES = 100_000
_INTO_JAVA = (Via.JAVA_FRAME, Via.ANCHOR, Via.DEOPTIMIZATION)


class StackPointerError(TargetError):
    reason = StopReason.BAD_STACK_POINTER


class Walker:
    """Lives for one stop. Without a JVM it walks native frames alone."""

    def __init__(self, arch: Arch, native: NativeStep, jvm: Jvm | None) -> None:
        self._arch = arch
        self._native = native
        self.java = JavaStep(jvm) if jvm else None
        self._tabled: dict[int, tuple[Site, Step]] = {}  # native return addresses that a table has a rule for

    def walk(self, start: Registers | Stop, trail: Trail) -> None:
        """`start` is the thread's registers, or why there are none. Whatever goes wrong ends up in the trail."""
        if self.java and trail.thread:
            try:
                trail.anchor = self.java.thread_anchor(trail.thread.address)
            except TargetError:
                trail.anchor = None  # it is only needed if something else fails
        registers = self._recover(start, trail) if isinstance(start, Stop) else start
        for _ in range(MAX_RECOVERIES):
            if registers is None:
                return
            try:
                self._follow(registers, trail)
                return
            except DepthError as error:
                trail.stopped(error.as_stop())
                return
            except TargetError as error:
                registers = self._recover(error.as_stop(), trail)

    def _recover(self, stop: Stop, trail: Trail) -> Registers | None:
        """After a gap, the anchor is the way back into the Java frames."""
        anchor, trail.anchor = trail.anchor, None
        if anchor:
            trail.gap(stop)
        else:
            trail.stopped(stop)
        return anchor

    def _follow(self, registers: Registers, trail: Trail) -> None:
        java, flat_steps = self.java, 0
        while True:
            place = java.places.at(registers.pc) if java else None
            if java and place:
                registers = self._at_anchor(place, registers, trail)
                caller = java.step(place, registers, trail)
            elif registers.via in _INTO_JAVA:
                raise UnknownCodeError(f"a Java frame returns to {registers.pc:#x}, which is not in the JVM's code")
            else:
                caller = self._native.step(registers, trail)
                self._check_before_anchor(registers, caller, trail)
                if caller and caller.via == Via.CFI and not registers.interrupted and trail.mode == "vmx":
                    self._tabled[registers.pc] = trail.frames[-1].site, self._native.unwinder.step_for(registers)
            if caller is None:
                return
            if caller.sp <= registers.sp:
                flat_steps += 1
            self._check(registers, caller, trail, flat_steps)
            if java and caller.via == Via.JAVA_FRAME:
                registers = self._run_of_java_frames(java, caller, trail)
            else:
                registers = self._run_of_native_frames(caller, trail)

    # Nearly all frames are ordinary calls at places already met. These two loops take only those, and leave
    # anything else, errors included, to the ordinary step.

    def _run_of_native_frames(self, registers: Registers, trail: Trail) -> Registers:
        if registers.interrupted or registers.via in _INTO_JAVA or trail.mode != "vmx":
            return registers
        tabled, frames, misaligned = self._tabled, trail.frames, self._arch.word_size - 1
        top = trail.anchor.sp if trail.anchor else 1 << 64
        with suppress(TargetError):
            while (known := tabled.get(registers.pc)) and len(frames) < trail.max_depth:
                caller = known[1](registers)
                if caller is None or not registers.sp < caller.sp <= top or caller.sp & misaligned:
                    break
                frames.append(StackFrame(known[0], registers))
                registers = caller
        return registers

    def _run_of_java_frames(self, java: JavaStep, registers: Registers, trail: Trail) -> Registers:
        if trail.anchor is not None or trail.thread is None:
            return registers
        known, frames, top = java.places.known, trail.frames, trail.thread.stack_high
        interpreted, fixed_frame_caller = java.jvm.frames.interpreted, java.jvm.frames.fixed_frame_caller
        misaligned, max_depth = self._arch.word_size - 1, trail.max_depth
        compiled_role, interpreted_role = Role.COMPILED, Role.INTERPRETED
        with suppress(TargetError):
            while (place := known.get(registers.pc)) and len(frames) <= max_depth:
                if place.role is interpreted_role:
                    method, bcp, caller = interpreted(registers)
                    site = place.interpreted.get((method, bcp))
                    if site is None or not registers.sp < caller.sp <= top or caller.sp & misaligned:
                        break
                    frames.append(StackFrame(site, registers))
                elif place.role is compiled_role:
                    caller = fixed_frame_caller(registers, place.blob.frame_size)
                    if place.blob.size_slot or not registers.sp < caller.sp <= top:
                        break
                    for site in place.sites:
                        frames.append(StackFrame(site, registers))
                else:
                    break
                registers = caller
        trail.check_depth()
        return registers

    def _at_anchor(self, place: Place, registers: Registers, trail: Trail) -> Registers:
        """Where the anchor describes this very frame, it is trusted over the registers."""
        anchor = trail.anchor
        if anchor is None:
            return registers
        # Generated code that has set the anchor but not yet called has no return address under it.
        if anchor.sp < registers.sp or (registers.interrupted and anchor.sp == registers.sp):
            trail.anchor = None
        if trail.anchor is None or registers.interrupted or not place.blob.code_start <= anchor.pc < place.blob.end:
            return registers
        trail.anchor = None
        if registers.via in _INTO_JAVA:
            return registers
        is_interpreted = place.role in (Role.INTERPRETED, Role.IN_INTERPRETER)
        sp = registers.sp if is_interpreted else anchor.sp
        return Registers(registers.pc, sp, anchor.fp or registers.fp, Via.ANCHOR, registers.others)

    def _check_before_anchor(self, registers: Registers, caller: Registers | None, trail: Trail) -> None:
        """Native frames must lead to the Java frame that the anchor names, not end before it or pass it."""
        anchor, thread = trail.anchor, trail.thread
        if anchor is None or thread is None:
            return
        if caller is None:
            raise UnknownCodeError("the native frames end before they reach the Java code that called them")
        if thread.stack_low <= registers.sp <= anchor.sp < caller.sp and not caller.interrupted:
            raise StackPointerError("the native frames pass over the Java code that called them")

    def _check(self, registers: Registers, caller: Registers, trail: Trail, flat_steps: int) -> None:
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
        thread = trail.thread
        if thread and caller.via in _INTO_JAVA and thread.stack_low <= registers.sp <= thread.stack_high < caller.sp:
            raise StackPointerError(f"the caller's stack pointer {caller.sp:#x} is outside the thread's stack")
