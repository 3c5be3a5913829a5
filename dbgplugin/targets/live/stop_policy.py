"""Decides which threads may be stopped without cutting a system call short.

The kernel names the call of a thread that is blocked. Of one that runs it says nothing, though that may be in the
middle of a long write. There the JVM's own record tells whether it is in native code at all, and its recent past tells
what that code does.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.records import NamedTuple
from dbgplugin.targets.live import restartable, tasks
from dbgplugin.targets.live.pages import read_range
from dbgplugin.targets.live.tasks import BlockedCall, TaskState

_WATCH_SECONDS = 0.25
_KERNEL_BOUND = 16  # times as much system time as user time
_MOSTLY_KERNEL = 4  # the same, over the life of a thread that has not been watched


class Verdict(Enum):
    STOP = auto()
    LEAVE = auto()
    LOOK_AGAIN = auto()


class JavaThreads(NamedTuple):
    """Where the JVM keeps its record of each thread, and what is read of that."""

    addresses: Mapping[int, int] = {}  # by system id
    size: int = 0
    state_offset: int = 0
    last_java_sp_offset: int = 0
    states_outside_native: Collection[int] = ()


class Sighting(NamedTuple):
    """A thread that was seen blocked."""

    call: BlockedCall
    turns: bytes  # on a CPU, counted while it was in that call; empty if it left the call too soon for that


class StopPolicy:
    """Judges threads, and learns from each look at one. Lives as long as the process."""

    def __init__(self, pid: int, arch: Arch, memory: int) -> None:
        """Takes a process and the descriptor of its /proc/PID/mem."""
        self.java = JavaThreads()
        self.left_alone: dict[int, Sighting | None] = {}  # in this pause; None for a thread that runs
        self.can_see_calls = bool(tasks.read_entry(pid, tasks.living_thread(pid) or pid, "syscall"))
        self._pid = pid
        self._memory = memory
        self._harmless = {restartable.NO_CALL, *restartable.numbers_on(arch.name).values()}
        self._prefixes = tuple(b"%d " % number for number in self._harmless)  # of /proc's line for such a call
        self._call_files: dict[int, int] = {}
        self._last_seen: dict[int, Sighting] = {}  # threads that have been in a call that a stop would disturb
        self._counts_starts = bool(tasks.turns_begun(pid, pid))
        self._computing: set[int] = set()  # just before this pause, these were running their own code
        self._kernel_bound: dict[int, TaskState] = {}  # these have run hardly any, since they were in that state
        self._unclear: set[int] = set()  # these were watched for as long as we may
        self._in_java: set[int] = set()  # at the last look at each
        self._is_stopped = self._is_wary = False

    def is_disturbed_in(self, call: BlockedCall) -> bool:
        """Whether a stop might make this call return early."""
        return call.number not in self._harmless

    def blocked_call(self, tid: int) -> BlockedCall | None:
        """Looks where a thread is blocked, and remembers if a stop would disturb it there."""
        call = tasks.blocked_call(self._pid, tid)
        if call and self.is_disturbed_in(call):
            self._last_seen[tid] = self._sighting(tid, call)
        return call

    @contextmanager
    def ready(self, idle: Sequence[int], busy: Sequence[int], is_wary: bool = False) -> Iterator[None]:
        """Does all that can be done before a pause, which is to lie within this context.

        A thread may begin a call between the last look and its stop. With `is_wary`, for pauses that come by the
        dozen, one that is known to make such calls is therefore never stopped while it runs.
        """
        self._is_wary = is_wary
        with tasks.opened_entries(self._pid, [tid for tid in idle if tid != self._pid], "syscall") as self._call_files:
            self._watch(busy)
            yield

    def _watch(self, busy: Collection[int]) -> None:
        """Watches the threads that run in native code until their CPU time shows what they do."""
        self.left_alone, self._computing, self._in_java = {}, set(), set()
        self._is_stopped = tasks.is_stopped(self._pid)
        running = filter(self._runs_natively, busy)
        watched = {tid: first for tid in running if (first := self._kernel_bound.get(tid) or self._state(tid))}
        deadline = time.monotonic() + _WATCH_SECONDS
        while watched and time.monotonic() < deadline:
            time.sleep(0.002)
            watched = {tid: first for tid, first in watched.items() if not self._classify(tid, first)}
        self._unclear = set(watched)

    def judge(self, tid: int, is_last_look: bool) -> Verdict:
        """Says what to do with a thread right now. One that is to be left is recorded in `left_alone`."""
        was_left, descriptor = tid in self.left_alone, self._call_files.get(tid)
        # Most threads sleep in a futex, and the pause is as long as it takes to find that out.
        if descriptor is not None and not was_left and read_range(descriptor, 0, 8).startswith(self._prefixes):
            return Verdict.STOP
        self.left_alone.pop(tid, None)
        was_in_java = tid in self._in_java
        self._in_java.discard(tid)
        if not self._is_stopped and self._still_holds(tid, self._last_seen.get(tid)):
            self.left_alone[tid] = self._last_seen[tid]  # even if it has been woken, it has not run yet
            return Verdict.LEAVE
        if call := self.blocked_call(tid):
            # A signal for the process goes to its first thread. If that were stopped, it would wake another one.
            takes_signals = tid == self._pid and bool(self.left_alone) and not was_left
            if not (self.is_disturbed_in(call) or takes_signals) or self._is_stopped_already(tid):
                return Verdict.STOP
            self.left_alone[tid] = self._last_seen[tid] if self.is_disturbed_in(call) else self._sighting(tid, call)
            return Verdict.LEAVE
        makes_calls = tid in self._last_seen or tid in self._kernel_bound
        if self._is_wary and (makes_calls or not self.can_see_calls):
            self.left_alone[tid] = None
            return Verdict.LEAVE
        if tid in self._computing or not self.can_see_calls:
            return Verdict.STOP
        if self.is_outside_native(tid):
            self._in_java.add(tid)
            # One that only passes through Java between two calls would be in the next by the time that it stopped.
            if was_in_java or not makes_calls:
                return Verdict.STOP
        if (state := self._state(tid)) is None or state.is_ending:
            return Verdict.STOP
        if not is_last_look and not state.is_io_worker:
            return Verdict.LOOK_AGAIN
        if state.is_io_worker:
            self.left_alone[tid] = Sighting(tasks.IN_KERNEL_ONLY, b"")
        elif makes_calls or (tid not in self._unclear and _works_in_kernel(state)):
            self.left_alone[tid] = None
        return Verdict.LEAVE if tid in self.left_alone else Verdict.STOP

    def has_stayed(self, tid: int) -> bool:
        """Whether a thread that was left has been off the CPU ever since. It may have woken and made the same call."""
        return self._still_holds(tid, self.left_alone.get(tid))

    def is_blocked_in(self, tid: int, call: BlockedCall) -> bool:
        return tasks.blocked_call(self._pid, tid) == call

    def is_known_to_block(self, tid: int) -> bool:
        """Whether a thread has been seen in a call that a stop would disturb."""
        return tid in self._last_seen

    def is_outside_native(self, tid: int) -> bool:
        """Whether the JVM says that a thread runs Java code or the JVM's own."""
        java = self.java
        state = tid in java.addresses and read_range(self._memory, java.addresses[tid] + java.state_offset, 4)
        return bool(state) and int.from_bytes(state or b"", sys.byteorder) in java.states_outside_native

    def _sighting(self, tid: int, call: BlockedCall) -> Sighting:
        turns = self._turns(tid)
        return Sighting(call, turns if self.is_blocked_in(tid, call) else b"")

    def _still_holds(self, tid: int, seen: Sighting | None) -> bool:
        if seen is None or seen.call == tasks.IN_KERNEL_ONLY:
            return seen is not None
        # A count of the turns that have ended says nothing of one that is under way.
        is_off_cpu = self._counts_starts or self.is_blocked_in(tid, seen.call)
        return is_off_cpu and bool(seen.turns) and self._turns(tid) == seen.turns

    def _turns(self, tid: int) -> bytes:
        return (tasks.turns_begun if self._counts_starts else tasks.turns_ended)(self._pid, tid)

    def _runs_natively(self, tid: int) -> bool:
        return self.blocked_call(tid) is None and not self.is_outside_native(tid)

    def _classify(self, tid: int, first: TaskState) -> bool:
        """Tries to tell a thread that computes from one that is in long calls. False if it needs more watching."""
        state = self._state(tid)
        if state is None or not self._runs_natively(tid):
            return True
        user, system = state.user_ticks - first.user_ticks, state.system_ticks - first.system_ticks
        # One tick may be rounding. Even a loop of the shortest calls, as in a spin lock, spends some time outside them.
        if user > 1 and user * _KERNEL_BOUND > system:
            self._kernel_bound.pop(tid, None)
            if not system or tid not in self._last_seen:
                self._computing.add(tid)
            return True
        if system > 1 or (state.system_ticks and state.system_ticks >= state.user_ticks * _KERNEL_BOUND):
            self._kernel_bound[tid] = first
        return user + system >= 2 * _KERNEL_BOUND

    def _is_stopped_already(self, tid: int) -> bool:
        return self._is_stopped and (state := self._state(tid)) is not None and state.letter == "T"

    def _state(self, tid: int) -> TaskState | None:
        return tasks.state_of(self._pid, tid)


def _works_in_kernel(state: TaskState) -> bool:
    """Judges a thread that rests between long calls, and was resting when it could have been watched."""
    return state.system_ticks > 1 and state.system_ticks >= state.user_ticks * _MOSTLY_KERNEL
