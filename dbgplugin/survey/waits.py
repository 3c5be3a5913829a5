"""Gives each walked thread its wait, and walks the threads that those waits lead to."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Union

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.stalls import find_stalls
from dbgplugin.hotspot.threads.virtual_threads import MAX_VIRTUAL_THREADS, VirtualThread
from dbgplugin.hotspot.values.java_waits import TOP_FRAMES, JavaWaits
from dbgplugin.hotspot.values.monitors import WAITS, Monitors, identity
from dbgplugin.model.errors import attempt
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.report import Wait
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.model.target import OsThread
from dbgplugin.model.waits import Examined, NoOwner
from dbgplugin.model.walk import Stack
from dbgplugin.native.runtime import system_calls
from dbgplugin.native.runtime.locks import NATIVE_WAITS, NativeLocks
from dbgplugin.native.runtime.thread_ids import thread_descriptors
from dbgplugin.process.process import Process

# So many unmounted virtual threads cost a plain walk about a tenth of a second.
MAX_GLANCED_AT = 2000
PUT_OFF = Stop(StopReason.MAX_DEPTH, "the thread is idle, so it was not walked")

Walked = tuple[Stack, Union[JavaThread, VirtualThread, None]]


class Walkers(NamedTuple):
    """What a session does for the finder."""

    locate: Callable[[OsThread], tuple[int | None, JavaThread | None]]  # its sp, and what the JVM knows of it
    platform: Callable[[OsThread], Walked]
    virtual: Callable[[VirtualThread], Walked]
    catch_up: Callable[[Stack], None]  # walks a thread whose walk was put off


class WaitFinder:
    """Lives for one report."""

    def __init__(
        self, process: Process, jvm: Jvm | None, walked: Sequence[Walked], walkers: Walkers, options: WalkOptions
    ) -> None:
        self._process = process
        self._jvm = jvm
        self._walkers = walkers
        self._options = options
        self._walked = list(walked)  # it grows
        self._listed = len(walked)
        self._native = NativeLocks(process)
        self._by_tid = {stack.tid: stack for stack, _ in walked}
        self._by_object: dict[int, Stack] = {}
        for pair in walked:
            self._note(pair)
        tids = {thread: stack.tid for stack, thread in walked if isinstance(thread, JavaThread)}
        self._same_namespace = all(thread.tid == tid for thread, tid in tids.items()) if tids else None
        self.monitors = self._java = None
        if jvm:
            self.monitors = Monitors(jvm, [thread for _, thread in walked if isinstance(thread, VirtualThread)], tids)
            limit = MAX_VIRTUAL_THREADS if options.thorough or options.virtual else MAX_GLANCED_AT
            self._java = JavaWaits(jvm, self.monitors, limit)

    @property
    def unlisted(self) -> list[Walked]:
        return self._walked[self._listed :]

    def find(self, has_all: bool) -> list[str]:
        """Gives what was examined. `has_all` says that every platform thread has been walked."""
        jvm, java, options = self._jvm, self._java, self._options
        if java and has_all:
            for virtual in java.unmounted:
                if virtual.oop not in self._by_object and java.may_wait(virtual):
                    self._add(self._walkers.virtual(virtual))
        for stack, thread in self._walked:
            if stack.stop is PUT_OFF and java and thread and not java.may_wait(thread):
                continue
            self._walkers.catch_up(stack)
            stack.wait = self._wait(stack, thread)
        sees_frames = options.max_depth >= TOP_FRAMES and options.mode != "fp"
        memory = self._process.memory
        lost = " ".join(memory.now.warnings)
        covered = {
            Examined.ALL_THREADS: has_all,
            Examined.JAVA_LOCKS: jvm and WAITS not in lost,
            Examined.NATIVE_LOCKS: sees_frames and system_calls.are_readable(memory) and NATIVE_WAITS not in lost,
            Examined.VIRTUAL_THREADS: has_all and java and java.has_all_virtual,
            Examined.JVM_STALLS: has_all and sees_frames and jvm and memory.or_lose("stalls", self._add_stalls),
        }
        return [name for name, is_covered in covered.items() if is_covered]

    def _wait(self, stack: Stack, thread: JavaThread | VirtualThread | None) -> Wait | None:
        if self._java and thread and (java := self._java.of(thread, stack.frames)):
            return self._owned(java.wait, self._stack_of_object(java.owner)) if java.owner else java.wait
        native = self._native.wait_in(stack.frames) if stack.tid is not None else None
        if native is None or not native.owner:
            return native and native.wait
        owner = self._stack_of_id(native.owner)
        return self._owned(
            native.wait, NoOwner.UNKNOWN_THREAD if native.is_shared and isinstance(owner, str) else owner
        )

    def _owned(self, wait: Wait, owner: Stack | str) -> Wait:
        if isinstance(owner, str):
            return replace(wait, no_owner=owner, queued=False)
        self._walkers.catch_up(owner)
        name = owner.name if owner.mounted is None else owner.mounted
        return replace(wait, owner=name, owner_tid=owner.tid, owner_id=owner.lock_id)

    def _add_stalls(self) -> bool:
        assert self._jvm
        platform = [(stack, thread) for stack, thread in self._walked if not isinstance(thread, VirtualThread)]
        if self._options.explains and any(stall.holders for stall in find_stalls(self._jvm, platform)):
            for stack, _ in platform:  # any of them may have woken, only to be held up
                self._walkers.catch_up(stack)
        for holders, waiters in find_stalls(self._jvm, platform):
            for stack, holdup in holders:
                stack.holdup = stack.holdup or holdup
            # One that waits in turn may close a cycle, so it comes first.
            first = max(holders, key=lambda pair: (bool(pair[0].wait), pair[1].lasting), default=None)
            for stack, wait in waiters:
                if first and stack is not first[0] and not (stack.wait and stack.wait.no_owner is None):
                    stack.wait = self._owned(wait, first[0])
        return True

    def _note(self, pair: Walked) -> None:
        stack, thread = pair
        if thread:
            self._by_object[identity(thread)] = stack
        if isinstance(thread, JavaThread):
            self._by_object[thread.thread_object] = stack

    def _add(self, pair: Walked) -> Stack:
        self._walked.append(pair)
        self._by_tid[pair[0].tid] = pair[0]
        self._note(pair)
        return pair[0]

    def _stack_of_object(self, oop: int) -> Stack | str:
        """The thread with this java.lang.Thread, or why there is none."""
        assert self._jvm and self.monitors
        if oop in self._by_object:
            return self._by_object[oop]
        thread = self.monitors.thread(oop)
        if isinstance(thread, JavaThread):
            return self._stack_of_java(thread)
        if thread:
            return NoOwner.EXITED if thread.state == "TERMINATED" else self._add(self._walkers.virtual(thread))
        objects = self._jvm.objects
        has_exited = attempt(lambda: objects.is_instance(oop, "java.lang.Thread") and not objects.get(oop, "eetop"))
        return NoOwner.EXITED if has_exited else NoOwner.UNKNOWN_THREAD

    def _stack_of_java(self, java: JavaThread) -> Stack | str:
        found = self._by_inner_id.get(java.tid or 0)
        if found is None or getattr(self._walkers.locate(found)[1], "address", None) != java.address:
            found = next((one for one, _, known in self._located if known and known.address == java.address), None)
        return self._stack_of(found) if found else NoOwner.UNKNOWN_THREAD

    def _stack_of_id(self, inner: int) -> Stack | str:
        """A lock has its owner's id in the process's own PID namespace, and a debugger outside that has others."""
        found = self._by_inner_id.get(inner)
        if self._same_namespace is not False or (found and found.inner_tid):
            if found:
                return self._stack_of(found)
            if self._same_namespace:
                return NoOwner.EXITED
        if java := self._java_by_inner_id.get(inner):
            return self._stack_of_java(java)
        if inner not in self._descriptors:
            return NoOwner.EXITED if self._descriptors else NoOwner.UNKNOWN_THREAD
        descriptor, mapping_at = self._descriptors[inner], self._process.mapping_at
        below = bisect_left(self._sps, descriptor) - 1
        is_its_stack = below >= 0 and mapping_at(self._sps[below]) == mapping_at(descriptor)
        return self._stack_of(self._located[below][0]) if is_its_stack else NoOwner.UNKNOWN_THREAD

    def _stack_of(self, thread: OsThread) -> Stack:
        return self._by_tid.get(thread.tid) or self._add(self._walkers.platform(thread))

    @cached_property
    def _by_inner_id(self) -> dict[int, OsThread]:
        return {thread.inner_tid or thread.tid: thread for thread in self._process.target.threads()}

    @cached_property
    def _java_by_inner_id(self) -> dict[int | None, JavaThread]:
        return {thread.tid: thread for thread in attempt(self._jvm.threads.all) or ()} if self._jvm else {}

    @cached_property
    def _located(self) -> list[tuple[OsThread, int, JavaThread | None]]:
        """By sp."""
        places = ((thread, *self._walkers.locate(thread)) for thread in self._process.target.threads())
        return sorted(((thread, sp or 0, java) for thread, sp, java in places), key=lambda located: located[1])

    @cached_property
    def _sps(self) -> list[int]:
        return [sp for _, sp, _ in self._located]

    @cached_property
    def _descriptors(self) -> dict[int, int]:
        return attempt(lambda: thread_descriptors(self._process)) or {}
