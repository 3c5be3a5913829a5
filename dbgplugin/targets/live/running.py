"""A running Linux process, of which snapshots are taken."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from dbgplugin.formats.elf import headers as elf
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.target import OsThread
from dbgplugin.targets.core.elf_core import arch_of
from dbgplugin.targets.core.notes import SIGNATURE_NOTE, CoreNotes
from dbgplugin.targets.live import access, tasks
from dbgplugin.targets.live.pages import Pages, pages_between, read_page, read_range
from dbgplugin.targets.live.proc import read_maps
from dbgplugin.targets.live.ptrace import SWAPPED_OUT, Pause, ThreadPause
from dbgplugin.targets.live.snapshot import RED_ZONE, Snapshot
from dbgplugin.targets.live.stop_policy import StopPolicy
from dbgplugin.targets.live.unstopped import UnstoppedThreads

_TOP_OF_STACK = 1 << 16  # bytes that are copied whether or not a walk has asked for them
_QUIET_SECONDS = 0.0002  # of CPU time; being stopped and let go costs a thread less than this
_SYSTEM_CALL_SIZE = 8  # some CPUs step back over the call that they will repeat
_STUCK_NAMED = 10


class Changes(NamedTuple):
    """The threads whose stacks are not as they were in the snapshot before."""

    ran: list[OsThread]
    touched: list[OsThread]  # while they slept, as when the collector moves an object that they refer to


class RunningProcess:
    def __init__(self, pid: int) -> None:
        """Opens the process, or raises an InputError that says why it cannot be attached to."""
        access.check_process(pid)
        self.pid = pid
        self._tid = tasks.living_thread(pid) or pid
        try:
            with open(f"/proc/{self._tid}/exe", "rb") as program:
                self.header = elf.read_header(lambda offset, size: os.pread(program.fileno(), size, offset))
            self.arch = arch_of(self.header)
            self.program = os.readlink(f"/proc/{self._tid}/exe")
            self._memory = os.open(f"/proc/{self._tid}/mem", os.O_RDONLY)  # needs the same right as attaching
        except (OSError, TargetError) as error:
            raise access.refusal(pid, getattr(error, "strerror", None) or str(error)) from None
        self.auxv = tasks.read_entry(pid, self._tid, "auxv")
        self.policy = StopPolicy(pid, self.arch, self._memory)
        self.inner_pid = tasks.inner_id(pid, pid)
        self.signature_mask = b""  # as in NT_ARM_PAC_MASK
        self.timed_at = 0.0  # when the threads' CPU times were last read, by the monotonic clock
        self._threads: dict[int, OsThread] = {}
        self._stuck: list[int] = []
        self._wanted: set[int] = set()  # pages that were read before, and so probably will be again

    def close(self) -> None:
        os.close(self._memory)

    def memory_status(self) -> os.stat_result:
        """Gives its owner and permissions, which a copy of its memory should have too."""
        return os.fstat(self._memory)

    def has_ended(self) -> bool:
        with suppress(OSError):
            if not os.pread(self._memory, 1, 0):  # its memory is gone, even if another process has its id by now
                return True
        self._tid = tasks.living_thread(self.pid) or 0
        return not self._tid

    def is_set(self, address: int) -> bool:
        """Whether this byte is other than 0 right now."""
        return any(read_page(self._memory, address & -PAGE_SIZE)[address % PAGE_SIZE :][:1])

    def unpaused(self) -> Snapshot:
        """Takes a snapshot for a dry run, and stops nothing. Only threads that are blocked have an sp and a pc."""
        self._describe_threads()
        snapshot = Snapshot(self.arch, self.pid, self._memory, read_maps(self._tid), Pages(set()), None)
        snapshot.blocked = {tid: call for tid in self._threads if (call := self.policy.blocked_call(tid))}
        snapshot.described = list(self._threads.values())
        snapshot.pages = Pages(self._stack_pages(snapshot))
        snapshot.pages.copy(self._tid)
        return snapshot

    @contextmanager
    def paused(self, earlier: Snapshot, wait: Callable[[], None]) -> Iterator[tuple[Snapshot, Changes]]:
        """Takes a snapshot that has what was read of earlier ones. The pause begins as soon as `wait` returns.

        Whatever can be done before or after the pause is, and threads that have been idle are stopped first.
        """
        self._wanted = set(filter(earlier.can_change, self._wanted | earlier.used))
        pages, stacks = Pages(self._stack_pages(earlier), self._wanted), self._stack_contents(earlier)
        planned = {tid: call for tid, call in earlier.blocked.items() if self.policy.is_disturbed_in(call)}
        idle, busy = self._describe_threads()
        with self._pause(idle, busy, wait) as pause:
            tid = next(iter(pause.registers), self._tid)
            failed = pages.copy(tid)
            if pause.signature_mask != self.signature_mask:
                self._learn_signature_mask(pause.signature_mask)
            snapshot = Snapshot(self.arch, self.pid, self._memory, read_maps(tid), pages, pause)
            unstopped = UnstoppedThreads(self.policy, pause, snapshot, self._memory)
            unstopped.settle(planned, lambda: failed.extend(pages.copy(tid, with_stacks=False)))
            for page in failed:
                snapshot.copy(page)
            if not tasks.is_alive(self.pid, tid) and self.has_ended():
                raise access.died(self.pid)
            if not snapshot.is_paused:
                raise InputError(f"the memory of process {self.pid} takes too long to read", SWAPPED_OUT)
            self._stuck = list(pause.stuck)
            snapshot.blocked.update((tid, call) for tid in pause.stuck if (call := tasks.blocked_call(self.pid, tid)))
            known, present = self._threads, (*pause.registers, *pause.stuck, *self.policy.left_alone)
            snapshot.described = [known.get(tid) or self._describe(tid) for tid in present]
            changes = self._changes(snapshot, stacks, set(busy))
            settled = snapshot.pages_added()
            yield snapshot, changes
            if any(map(snapshot.can_change, snapshot.pages_added() - settled)):
                unstopped.moved |= unstopped.that_have_run()
        order = {tid: index for index, tid in enumerate(known)}
        snapshot.described.sort(key=lambda thread: order.get(thread.tid, len(order)))
        snapshot.warnings += self._stuck_warnings(snapshot, idle) + unstopped.warnings()

    def of_one_thread(self, tid: int, earlier: Snapshot) -> Snapshot:
        """Copies one thread's stack and the JVM's record of it, and stops no other thread."""
        policy, pause = self.policy, ThreadPause(self.pid, (), (tid,), self.policy)
        snapshot = earlier.blank(pause)
        snapshot.mapping_at(0)  # sorts the mappings, which the pause need not wait for
        with policy.ready((), (tid,), is_wary=True), pause:
            UnstoppedThreads(policy, pause, snapshot, self._memory).settle({}, lambda: None)
            if tid in pause.registers and (place := snapshot.place(tid)):
                stack, record = snapshot.stack_above(place[0]), policy.java.addresses.get(tid, 0)
                snapshot.overwrite(record, read_range(self._memory, record, policy.java.size))
                snapshot.overwrite(stack.start, read_range(self._memory, stack.start, len(stack)))
        return snapshot

    def check(self, snapshot: Snapshot) -> None:
        """Checks what a walk read late. Call it before asking whether the snapshot missed anything."""
        snapshot.check_late_reads(read_maps(self._tid))

    @contextmanager
    def _pause(self, idle: Sequence[int], busy: Sequence[int], wait: Callable[[], None]) -> Iterator[Pause]:
        with self.policy.ready(idle, busy):
            wait()
            if self.has_ended():
                raise access.died(self.pid)
            with Pause(self.pid, idle, busy, self.policy, self._stuck) as pause:
                yield pause

    def _describe_threads(self) -> tuple[list[int], list[int]]:
        """Gives those that have been idle since it was last called, and the others."""
        before = {tid: thread.cpu_seconds or 0 for tid, thread in self._threads.items()}
        self.timed_at = time.monotonic()
        self._threads = {tid: self._describe(tid) for tid in tasks.thread_ids(self.pid)}
        quiet, active = list[int](), list[int]()
        for tid, thread in self._threads.items():
            has_run = (thread.cpu_seconds or 0) - before.get(tid, -1) > _QUIET_SECONDS
            (active if has_run else quiet).append(tid)
        return quiet, active

    def _describe(self, tid: int) -> OsThread:
        known = self._threads.get(tid)
        inner = known.inner_tid if known else tasks.inner_id(self.pid, tid) if self.inner_pid else None
        seconds = tasks.cpu_seconds(self.pid, tid)
        if known and seconds and seconds == known.cpu_seconds and tid in self.policy.java.addresses:
            return known  # it has not run, and goes by its name in Java
        return OsThread(tid, tasks.name_of(self.pid, tid), cpu_seconds=seconds, inner_tid=inner)

    @staticmethod
    def _stack_tops(snapshot: Snapshot) -> Iterator[tuple[int, int, int, range]]:
        """Gives each thread's id, sp, pc and the mapping of its stack."""
        for thread in snapshot.threads():
            if (place := snapshot.place(thread.tid)) and (mapping := snapshot.mapping_at(place[0])):
                yield thread.tid, *place, range(mapping.start, mapping.end)

    def _stack_pages(self, snapshot: Snapshot) -> set[int]:
        pages: set[int] = set()
        for tid, sp, _, _ in self._stack_tops(snapshot):
            call = snapshot.blocked.get(tid)
            is_left_alone = call and self.policy.is_disturbed_in(call)
            stack = snapshot.stack_above(sp) if is_left_alone else snapshot.stack_above(sp, _TOP_OF_STACK)
            pages.update(pages_between(stack.start, stack.stop))
        return pages

    def _stack_contents(self, snapshot: Snapshot) -> dict[int, tuple[int, int, bytes]]:
        """Gives each thread's sp, pc and stack, but for the last page: there the kernel notes the CPU it runs on."""
        return {
            tid: (sp, pc, snapshot.held(sp, min(sp + _TOP_OF_STACK, stack.stop - PAGE_SIZE)))
            for tid, sp, pc, stack in self._stack_tops(snapshot)
        }

    @staticmethod
    def _changes(snapshot: Snapshot, stacks: dict[int, tuple[int, int, bytes]], busy: Collection[int]) -> Changes:
        changes = Changes([], [])
        for thread in snapshot.described:
            sp, pc = snapshot.place(thread.tid) or (0, 0)
            old_sp, old_pc, contents = stacks.get(thread.tid, (0, 0, b""))
            if sp != old_sp or not sp or abs(pc - old_pc) > _SYSTEM_CALL_SIZE:
                changes.ran.append(thread)
                for page in pages_between(max(sp - RED_ZONE, 0), sp + _TOP_OF_STACK):
                    if not snapshot.copy(page) and page >= sp:
                        break
            elif not snapshot.pages.shows(sp, contents):
                (changes.ran if thread.tid in busy else changes.touched).append(thread)
        return changes

    def _stuck_warnings(self, snapshot: Snapshot, idle: Collection[int]) -> list[str]:
        """Names the threads that would not stop, and those left alone in a wait that nothing could have ended."""
        stuck, warnings = list(self._stuck), []
        for tid in self.policy.left_alone.keys() & idle:
            if (state := tasks.state_of(self.pid, tid)) and state.letter == "D" and self.policy.has_stayed(tid):
                stuck.append(tid)
        for tid in stuck[:_STUCK_NAMED]:
            where = tasks.read_entry(self.pid, tid, "wchan").decode(errors="replace").strip("0")
            warnings.append(
                f"thread {tid} did not stop: it waits in the kernel{f', in {where},' if where else ''} and cannot be "
                "interrupted, so of its registers only sp and pc are known"
                if tid in snapshot.blocked
                else f"thread {tid} did not stop: it is busy in the kernel or gets no CPU, so its registers are unknown"
            )
        if len(stuck) > _STUCK_NAMED:
            warnings.append(f"{len(stuck) - _STUCK_NAMED} more threads did not stop")
        return warnings

    def _learn_signature_mask(self, note: bytes) -> None:
        self.signature_mask = note
        mask = CoreNotes(self.arch, [elf.Note(*SIGNATURE_NOTE, note)]).code_pointer_mask()
        self.arch = self.arch.with_code_pointer_mask(mask)
