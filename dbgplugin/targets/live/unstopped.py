"""Copies the threads that a pause leaves alone, and checks that they did not run meanwhile."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping

from dbgplugin.model.records import NamedTuple
from dbgplugin.targets.live.pages import read_range
from dbgplugin.targets.live.ptrace import Pause
from dbgplugin.targets.live.snapshot import Snapshot
from dbgplugin.targets.live.stop_policy import StopPolicy
from dbgplugin.targets.live.tasks import BlockedCall

_ROUNDS = 4
_EXTRA_ROUNDS = 8  # for a thread that has yet to be seen standing still, and may only be waiting for a CPU
_NAMED = 8


class _Copy(NamedTuple):
    """One thread's stack and the JVM's record of it, both of one instant."""

    call: BlockedCall | None  # None for a thread that runs
    pieces: dict[int, bytes]  # by address


class UnstoppedThreads:
    """Keeps each thread's stack from a span in which that stood still. Lives for one pause."""

    def __init__(self, policy: StopPolicy, pause: Pause, snapshot: Snapshot, memory: int) -> None:
        self.moved: set[int] = set()  # those that ran while the rest of memory was last copied
        self.running: set[int] = set()  # those that were never seen to stand still, and so have no registers
        self.unsteady: set[int] = set()  # of those, the Java threads whose frames changed as well
        self._policy = policy
        self._pause = pause
        self._snapshot = snapshot
        self._memory = memory
        self._copies: dict[int, _Copy] = {}

    def settle(self, planned: Mapping[int, BlockedCall], copy_shared: Callable[[], object]) -> None:
        """Repeats the copy until none of them runs during it, for a few rounds.

        The snapshot has the whole stack of a thread that is where it was `planned` to be. `copy_shared` copies all
        but the stacks again.
        """
        left = self._policy.left_alone
        self._copy([tid for tid, seen in left.items() if not seen or seen.call != planned.get(tid)])
        restless: set[int] = set()
        for remaining in reversed(range(_ROUNDS)):
            self.moved = self.that_have_run()
            if not self.moved:
                break
            restless |= self.moved
            self._pause.stop_again(sorted(self.moved))
            self._copy(self.moved)
            if remaining:
                copy_shared()
        for _ in range(_EXTRA_ROUNDS):
            unseen = [tid for tid in self.moved if tid in left and tid not in self._copies]
            if not (awaited := list(filter(self._policy.is_known_to_block, unseen))):
                break
            self._pause.stop_again(awaited)
            self._copy(awaited)
        self._fill_in(restless)
        self._snapshot.is_exact = not self.moved

    def warnings(self) -> list[str]:
        """Says what leaving them alone has cost."""
        why = "since a stop might have cut a system call short"
        blind = (
            "this kernel does not show threads' system calls, so all were stopped, and a call may have returned early"
        )
        costs = (
            (self.moved - self.running, "what other threads wait for may be of a slightly different moment"),
            (self.running - self.unsteady, "native frames are missing; --debugger gdb stops every thread regardless"),
            (self.unsteady, "native frames are missing, and Java frames may be wrong"),
        )
        return [f"{_named(tids)} ran on during the pause, {why}: {cost}" for tids, cost in costs if tids] + (
            [] if self._policy.can_see_calls else [blind]
        )

    def that_have_run(self) -> set[int]:
        """Gives those that have been on a CPU since they were last looked at."""
        return {tid for tid in self._policy.left_alone if not self._policy.has_stayed(tid)}

    def _copy(self, tids: Collection[int]) -> None:
        left = self._policy.left_alone
        for tid in tids:
            if seen := left.get(tid):
                pieces = self._pieces(tid, seen.call.sp)
                if self._policy.has_stayed(tid):
                    self._copies[tid] = _Copy(seen.call, pieces)
                # A long write wakes whenever there is room, perhaps every few microseconds, and stays in its call.
                elif self._are_unchanged(pieces) and self._policy.is_blocked_in(tid, seen.call):
                    self._copies.setdefault(tid, _Copy(seen.call, pieces))

    def _are_unchanged(self, pieces: Mapping[int, bytes]) -> bool:
        return all(read_range(self._memory, address, len(data)) == data for address, data in pieces.items())

    def _fill_in(self, restless: Collection[int]) -> None:
        snapshot, left = self._snapshot, self._policy.left_alone
        for tid, seen in left.items():
            copy = self._copies.get(tid)
            if copy is None and seen and tid not in restless:
                copy = _Copy(seen.call, {})
            if copy is None:
                self.running.add(tid)
                copy = self._of_running(tid)
            if copy.call:
                snapshot.blocked[tid] = copy.call
            for address, data in copy.pieces.items():
                snapshot.overwrite(address, data)
        for tid in restless:  # it was stopped only after the stacks were copied
            if tid not in left and (place := snapshot.place(tid)):
                for address, data in self._pieces(tid, place[0]).items():
                    snapshot.overwrite(address, data)

    def _of_running(self, tid: int) -> _Copy:
        """Copies a running thread's Java frames, which stand still for as long as it stays in native code."""
        java = self._policy.java
        if tid not in java.addresses:
            return _Copy(None, {})
        for _ in range(_ROUNDS):
            word = read_range(
                self._memory, java.addresses[tid] + java.last_java_sp_offset, self._snapshot.arch.word_size
            )
            pieces = self._pieces(tid, int.from_bytes(word, sys.byteorder), with_red_zone=False)
            record = pieces[java.addresses[tid]]
            is_same = record.startswith(word, java.last_java_sp_offset) and not self._policy.is_outside_native(tid)
            if is_same and self._are_unchanged(pieces):
                break
        else:
            self.unsteady.add(tid)
        return _Copy(None, pieces)

    def _pieces(self, tid: int, sp: int, with_red_zone: bool = True) -> dict[int, bytes]:
        stack, java = self._snapshot.stack_above(sp), self._policy.java
        # A return address may lie just under a Java frame's sp; what lies further down is the running callee's.
        start = stack.start if with_red_zone else max(stack.start, sp - self._snapshot.arch.word_size)
        spans = [(start, stack.stop - start)] if stack else []
        if tid in java.addresses:
            spans.append((java.addresses[tid], java.size))
        return {address: read_range(self._memory, address, size) for address, size in spans}


def _named(tids: Collection[int]) -> str:
    more = f" and {len(tids) - _NAMED} more" if len(tids) > _NAMED else ""
    return f"{'threads' if len(tids) > 1 else 'thread'} {', '.join(map(str, sorted(tids)[:_NAMED]))}{more}"
