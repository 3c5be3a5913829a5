"""Walks single threads for one report, and adds what the JVM knows of each."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import islice
from typing import Union

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.options import Mode, WalkOptions
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Registers
from dbgplugin.model.stack import Stack
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.model.target import OsThread
from dbgplugin.model.waits import VmState
from dbgplugin.process.process import Process
from dbgplugin.walk import unmounted
from dbgplugin.walk.similar import Match, SimilarStacks
from dbgplugin.walk.state import WalkState
from dbgplugin.walk.walker import Walker

Walked = tuple[Stack, Union[JavaThread, VirtualThread, None]]
_LINKAGE = 32  # bytes above a frame's sp, where some CPUs keep the address that returns to it


class Located(NamedTuple):
    thread: OsThread
    start: Registers | Stop  # its registers, or why there are none
    java: JavaThread | None


class ThreadWalker:
    def __init__(self, process: Process, jvm: Jvm | None, walker: Walker, options: WalkOptions) -> None:
        self.process = process
        self.jvm = jvm
        self.options = options
        self._walker = walker
        self._similar = SimilarStacks(jvm) if jvm and not options.locals else None
        self.compares = False  # whether it looks for stacks that are alike, which pays only among many

    def locate(self, thread: OsThread, values: Mapping[int, int] | None = None) -> Located:
        """Reads a thread's registers, unless they are given, and finds it among the JVM's threads."""
        process = self.process
        start: Registers | Stop
        try:
            start = Registers.of_interrupted(process.arch, values or process.target.registers(thread.tid))
        except TargetError as error:
            start = Stop(StopReason.NO_REGISTERS, str(error))
        java, sp = None, start.sp if isinstance(start, Registers) else None
        try:
            java = self.jvm.threads.find(thread.tid, sp) if self.jvm else None
        except TargetError as error:
            process.warn(f"the JVM's list of threads cannot be read: {error}")
        return Located(thread, start, java)

    def platform(self, located: Located) -> Stack:
        thread, start, java = located
        stack = Stack(thread.tid, thread.name or "", cpu_seconds=thread.cpu_seconds)
        if self.compares and java and isinstance(start, Registers) and not thread.signal:
            self._walk_or_share(stack, start, java)
        else:
            self._walker.walk(start, WalkState(stack, java, self.options))
        if self.jvm and java:
            if java.mounted and stack.complete and stack.carrier_start is None:
                java.note_outside_continuation()
            stack.name = java.name or stack.name
            stack.state, stack.details = java.state, java.details
            stack.mounted = java.mounted.name if java.mounted else None
        elif self.jvm:
            stack.name = self.jvm.threads.vm_thread_name(stack.frames) or stack.name
        stack.name = stack.name or f"thread {thread.tid}"
        return stack

    def own_frames(self, thread: Located | VirtualThread) -> list[StackFrame]:
        """Walks a thread by itself, so that each frame has its own registers."""
        if isinstance(thread, VirtualThread):
            assert self._walker.java
            return unmounted.walk_unmounted(thread, self._walker.java.points, None, self.options).frames
        stack = Stack(thread.thread.tid, "")
        self._walker.walk(thread.start, WalkState(stack, thread.java, self.options))
        return stack.frames

    def virtual(self, thread: VirtualThread) -> Stack:
        assert self._walker.java
        return unmounted.walk_unmounted(thread, self._walker.java.points, self._similar, self.options)

    def _walk_or_share(self, stack: Stack, start: Registers, java: JavaThread) -> None:
        similar, key = self._similar, self._key(start, java)
        found = similar.find(key, start.sp) if similar and key else None
        if found and (own := self._walked_top(start, java, found) if found.locking else _moved_top(start, found)):
            stack.frames += *own, *found.frames[len(own) :]
            stack.shared_from = len(own)
            return
        self._walker.walk(start, WalkState(stack, java, self.options))
        if similar and key and stack.complete and stack.carrier_start is None and stack.frames:
            similar.add(key, start.sp, stack.frames[-1].registers.sp + _LINKAGE, stack.frames, with_locks=True)

    def _walked_top(self, start: Registers, java: JavaThread, found: Match) -> list[StackFrame]:
        """Walks the frames that may hold locks, which need their own registers. Gives none if they are not as found."""
        top = Stack(None, "")
        state = WalkState(top, java, self.options)
        state.max_depth = found.locking
        self._walker.walk(start, state)
        expected = [frame.site for frame in found.frames[: found.locking]]
        return top.frames if not top.gaps and [frame.site for frame in top.frames] == expected else []

    def _key(self, start: Registers, java: JavaThread) -> Hashable:
        """Gives what a sleeping thread's walk depends on apart from its stack; None for any other thread."""
        options, steps, sp = self.options, self._walker.java, start.sp
        if options.own_registers or options.mode != Mode.MIXED or not steps or java.mounted:
            return None
        try:
            anchor = (
                steps.thread_anchor(java.address) if java.vm_state in (VmState.BLOCKED, VmState.IN_NATIVE) else None
            )
        except TargetError:
            return None
        if anchor is None or not java.stack_low <= sp < anchor.sp < java.stack_high:
            return None
        pointers = [fp - sp if fp and sp <= fp < java.stack_high else None for fp in (start.fp, anchor.fp)]
        link = start.others.get(self.process.arch.link or -1)
        return start.pc, link, java.stack_high - sp, anchor.pc, anchor.sp - sp, *pointers


def _moved_top(start: Registers, found: Match) -> list[StackFrame]:
    """Makes a stack's own copy of the frames that tell what it waits for, down to the first Java one."""
    frames, moved, _ = found
    own = [StackFrame(frames[0].site, start)]
    for frame in islice(frames, 1, None):
        if own[-1].site.method is not None:
            break
        theirs = frame.registers
        fp = theirs.fp and theirs.fp + moved
        own.append(StackFrame(frame.site, Registers(theirs.pc, theirs.sp + moved, fp, theirs.via, mode=theirs.mode)))
    return own
