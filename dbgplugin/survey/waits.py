"""Gives each walked thread its wait, and walks the threads that those waits lead to."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from dbgplugin.hotspot.concurrent.references import POOLS, may_work_in_pool
from dbgplugin.hotspot.concurrent.task_waits import TaskWait, TaskWaits
from dbgplugin.hotspot.threads.java_threads import JavaThread, thread_name
from dbgplugin.hotspot.threads.stalls import find_stalls
from dbgplugin.hotspot.threads.virtual_threads import MAX_VIRTUAL_THREADS, VirtualThread
from dbgplugin.hotspot.values.annotate import Annotator
from dbgplugin.hotspot.values.java_waits import TOP_FRAMES, JavaWaits
from dbgplugin.hotspot.values.monitors import WAITS, Monitors, identity
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.options import Mode
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Blocker, Pool, Wait
from dbgplugin.model.stack import Stack
from dbgplugin.model.target import OsThread
from dbgplugin.model.waits import Examined, NoOwner
from dbgplugin.native.runtime import system_calls, thread_ids, windows_locks
from dbgplugin.native.runtime.locks import NATIVE_WAITS, NativeLocks
from dbgplugin.survey.threads import ThreadWalker, Walked

if TYPE_CHECKING:
    from dbgplugin.hotspot.concurrent.pools import JavaPool
    from dbgplugin.native.runtime.windows_locks import WindowsLocks

# So many unmounted virtual threads cost a plain walk about a tenth of a second.
MAX_CHEAP_VIRTUAL = 2000


class WaitFinder:
    """Finds what the threads of one report wait for."""

    def __init__(self, walker: ThreadWalker, walked: Sequence[Walked], virtual: Sequence[VirtualThread] = ()) -> None:
        """Takes the threads whose waits are wanted.

        `walked` are the platform threads that the report lists, and `virtual` the unmounted ones.
        """
        self._walker = walker
        self._process = process = walker.process
        self._jvm = jvm = walker.jvm
        self._options = options = walker.options
        self._walked = list(walked)  # it grows
        self._listed = len(walked)
        self._virtual = {thread.oop: thread for thread in virtual}
        self._native: NativeLocks | WindowsLocks = NativeLocks(process)
        if process.arch.os == "windows":
            self._native = windows_locks.WindowsLocks(process)
        self._by_tid = {stack.tid: stack for stack, _ in walked}
        self._by_object: dict[int, Stack] = {}
        for pair in walked:
            self._note(pair)
        tids = {thread: stack.tid for stack, thread in walked if isinstance(thread, JavaThread)}
        self._same_namespace = all(thread.tid == tid for thread, tid in tids.items()) if tids else None
        self._monitors = self._java = self._annotator = None
        self._tasks: TaskWaits | None = None
        self._pool_indexes: dict[int | None, int] = {}  # by address
        self.pools: list[Pool] = []
        self.has_unmounted = False
        if jvm:
            self._monitors = Monitors(jvm, virtual, tids)
            self._annotator = Annotator(jvm, self._monitors)
            limit = MAX_VIRTUAL_THREADS if options.thorough or options.virtual else MAX_CHEAP_VIRTUAL
            self._java = JavaWaits(jvm, self._monitors, limit)

    @property
    def unlisted(self) -> list[Walked]:
        return [pair for pair in self._walked[self._listed :] if not self._is_listed_virtual(pair[1])]

    def virtual_stacks(self) -> Iterator[Stack]:
        """Gives the listed virtual threads after `find`. There may be millions, so idle ones are walked only now."""
        for oop, thread in self._virtual.items():
            stack = self._by_object.get(oop)
            if stack is None and self._annotator:
                stack = self._walker.virtual(thread)
                self._annotator.fill(stack, thread, self._options.locals)
            assert stack
            yield stack

    def _is_listed_virtual(self, thread: JavaThread | VirtualThread | None) -> bool:
        return isinstance(thread, VirtualThread) and thread.oop in self._virtual

    def find(self, has_all: bool, with_pools: bool = True) -> tuple[Examined, ...]:
        """Adds waits, locks and locals, and says what was examined. `has_all` is about the platform threads."""
        jvm, java, options, memory = self._jvm, self._java, self._options, self._process.memory
        if jvm and java and self._monitors:
            tasks = self._tasks = TaskWaits(jvm, self._monitors, self._frames_of, self._workers if with_pools else None)
            pools = memory.or_lose(POOLS, lambda: tasks.pools) if has_all else None
            for pool in pools if pools and self._listed else ():  # with none listed, it is only to copy their pages
                self._pool_index(pool)
            self.has_unmounted = has_all and bool(java.unmounted)
            for virtual in chain(self._virtual.values(), java.unmounted if has_all else ()):
                if virtual.oop not in self._by_object and (java.may_wait(virtual) or tasks.leads_on(virtual)):
                    self._add((self._walker.virtual(virtual), virtual))
            if options.thorough and has_all:
                self._add_for_places(java.unmounted)
        for stack, thread in self._walked:
            stack.wait = self._wait(stack, thread)
        sees_frames = options.max_depth >= TOP_FRAMES and options.mode != Mode.FRAME_POINTERS
        sees_calls = sees_frames and (system_calls.are_readable(memory) or bool(jvm and memory.arch.os == "windows"))
        covered = {
            Examined.ALL_THREADS: has_all,
            Examined.JAVA_LOCKS: jvm and not memory.now.has_lost(WAITS),
            Examined.NATIVE_LOCKS: sees_calls and not memory.now.has_lost(NATIVE_WAITS),
            Examined.VIRTUAL_THREADS: has_all and java and java.has_all_virtual,
            Examined.JVM_STALLS: has_all and sees_frames and jvm and memory.or_lose("stalls", self._add_stalls),
        }
        for number, (stack, thread) in enumerate(self._walked):
            if self._annotator and thread:
                is_listed = number < self._listed or self._is_listed_virtual(thread)
                self._annotator.fill(stack, thread, options.locals and is_listed)
        return tuple(name for name, is_covered in covered.items() if is_covered)

    def _add_for_places(self, unmounted: Sequence[VirtualThread]) -> None:
        """Walks those that wait for no other thread too, so that the report can say where they are."""
        rest = [thread for thread in unmounted if thread.oop not in self._by_object and thread.oop not in self._virtual]
        with self._process.memory.if_at_hand():
            stacks = [(self._walker.virtual(thread), thread) for thread in rest[:MAX_CHEAP_VIRTUAL]]
        whole = [self._add((stack, thread)) for stack, thread in stacks if stack.complete]
        if more := len(rest) - len(whole):
            self._process.warn(f"the places leave out {more:,} virtual threads; a walk with --virtual shows them")

    def _wait(self, stack: Stack, thread: JavaThread | VirtualThread | None) -> Wait | None:
        if self._java and thread and (java := self._java.of(thread, stack.frames)):
            return self._held_by(java.wait, java.owner) if java.owner else java.wait
        if self._tasks and thread and (task := self._tasks.of(thread)):
            return self._task_wait(stack, task)
        native = self._native.wait_in(stack) if stack.tid is not None else None
        if native is None or not native.owner:
            return native and native.wait
        owner = self._stack_of_id(native.owner)
        return self._owned(
            native.wait, NoOwner.UNKNOWN_THREAD if native.is_shared and isinstance(owner, NoOwner) else owner
        )

    def _held_by(self, wait: Wait, owner: int) -> Wait:
        assert self._jvm
        objects, wait = self._jvm.objects, self._owned(wait, self._stack_of_object(owner))
        if wait.no_owner is NoOwner.EXITED:
            return replace(wait, exited_owner=attempt(lambda: thread_name(objects, owner)))
        return wait

    def _task_wait(self, stack: Stack, task: TaskWait) -> Wait | None:
        if isinstance(task.what, Blocker):
            stack.blocker = task.what
            return None
        return (
            replace(task.what, pool=self._pool_index(task.pool)) if task.pool else self._held_by(task.what, task.owner)
        )

    def _pool_index(self, found: JavaPool) -> int:
        """Adds a pool to the report, and walks those of its workers that were not asked for."""
        if found.pool.address not in self._pool_indexes:
            stacks = (self._by_object.get(java.thread_object) or self._stack_of_java(java) for java in found.threads)
            tids = sorted(stack.tid for stack in stacks if isinstance(stack, Stack) and stack.tid is not None)
            self._pool_indexes[found.pool.address] = len(self.pools)
            self.pools.append(replace(found.pool, workers=tuple(tids)))
        return self._pool_indexes[found.pool.address]

    def _workers(self) -> Iterator[JavaThread]:
        """Yields the threads that may be a pool's. Their frames rule out most others with no read of the heap."""
        assert self._jvm
        known: dict[StackFrame, bool] = {}  # by the last frame, which stacks that are alike share
        for java in self._jvm.threads.all():
            stack = self._by_object.get(java.thread_object)
            if stack is None or not stack.complete or not stack.frames:
                yield java
                continue
            last = stack.frames[-1]
            if last not in known:
                known[last] = may_work_in_pool(stack.frames)
            if known[last]:
                yield java

    def _frames_of(self, thread: JavaThread | VirtualThread, with_own_registers: bool) -> Sequence[StackFrame]:
        stack = self._by_object.get(identity(thread))
        if stack and not (with_own_registers and stack.shared_from):
            return stack.frames
        if isinstance(thread, VirtualThread):
            return self._walker.own_frames(thread)
        found = self._os_thread(thread)
        return self._walker.own_frames(self._walker.locate(found)) if found else ()

    def _owned(self, wait: Wait, owner: Stack | NoOwner) -> Wait:
        if isinstance(owner, NoOwner):
            return replace(wait, no_owner=owner, queued=False)
        name = owner.name if owner.mounted is None else owner.mounted
        return replace(wait, owner=name, owner_tid=owner.tid, owner_id=owner.lock_id)

    def _add_stalls(self) -> bool:
        assert self._jvm
        platform = [(stack, thread) for stack, thread in self._walked if not isinstance(thread, VirtualThread)]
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

    def _stack_of_object(self, oop: int) -> Stack | NoOwner:
        """Finds the thread with this java.lang.Thread, or says why there is none."""
        assert self._jvm and self._monitors
        if oop in self._by_object:
            return self._by_object[oop]
        thread = self._monitors.thread(oop)
        if isinstance(thread, JavaThread):
            return self._stack_of_java(thread)
        if thread:
            return NoOwner.EXITED if thread.state == "TERMINATED" else self._add((self._walker.virtual(thread), thread))
        objects = self._jvm.objects
        has_exited = attempt(lambda: objects.is_instance(oop, "java.lang.Thread") and not objects.get(oop, "eetop"))
        return NoOwner.EXITED if has_exited else NoOwner.UNKNOWN_THREAD

    def _stack_of_java(self, java: JavaThread) -> Stack | NoOwner:
        found = self._os_thread(java)
        return self._stack_of(found) if found else NoOwner.UNKNOWN_THREAD

    def _os_thread(self, java: JavaThread) -> OsThread | None:
        found = self._by_inner_id.get(java.tid or 0)
        if found is None or getattr(self._walker.locate(found).java, "address", None) != java.address:
            found = next((one for one, _, known in self._located if known and known.address == java.address), None)
        return found

    def _stack_of_id(self, inner: int) -> Stack | NoOwner:
        """Finds a thread by its id in the process's own PID namespace. A debugger outside that has other ids."""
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
        if thread.tid in self._by_tid:
            return self._by_tid[thread.tid]
        located = self._walker.locate(thread)
        return self._add((self._walker.platform(located), located.java))

    @cached_property
    def _by_inner_id(self) -> dict[int, OsThread]:
        return {thread.inner_tid or thread.tid: thread for thread in self._process.target.threads()}

    @cached_property
    def _java_by_inner_id(self) -> dict[int | None, JavaThread]:
        return {thread.tid: thread for thread in attempt(self._jvm.threads.all) or ()} if self._jvm else {}

    @cached_property
    def _located(self) -> list[tuple[OsThread, int, JavaThread | None]]:
        """Every thread with its sp, sorted by that."""
        located = map(self._walker.locate, self._process.target.threads())
        places = ((thread, start.sp if isinstance(start, Registers) else 0, java) for thread, start, java in located)
        return sorted(places, key=lambda place: place[1])

    @cached_property
    def _sps(self) -> list[int]:
        return [sp for _, sp, _ in self._located]

    @cached_property
    def _descriptors(self) -> dict[int, int]:
        return attempt(lambda: thread_ids.thread_descriptors(self._process).by_id) or {}
