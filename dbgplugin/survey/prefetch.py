"""Walks a few threads in a pause, only so that the pages they need are copied. What it finds is thrown away."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from dbgplugin.hotspot.layout import vm
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.memory import Memory
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.target import MemoryRange, OsThread, Target
from dbgplugin.model.waits import VmState
from dbgplugin.native.analysis.disassembly import with_capstone
from dbgplugin.survey.session import Session
from dbgplugin.targets.live.running import Changes
from dbgplugin.targets.live.snapshot import Snapshot
from dbgplugin.targets.live.stop_policy import JavaThreads

_SAMPLE_SIZE = 6
_REACH = 512 << 10
_MAYBE_NATIVE = VmState.IN_NATIVE, "uninitialized", VmState.NEW


class Prefetcher(Target):
    """Shows one snapshot after another, as a Target, to a session that keeps its tables and symbols meanwhile."""

    def __init__(self, snapshot: Snapshot, search: FileSearch) -> None:
        self.snapshot = snapshot
        self.arch = snapshot.arch
        self.pid = snapshot.pid
        self._memory: Memory | None = None
        self.session = Session(self, search)
        self._memory = self.session.process.memory
        self.session.disassemble = with_capstone
        self._without_java: Collection[int] = ()

    def read(self, address: int, size: int) -> bytes:
        if self._memory and self._memory.can_do_without:
            return self.snapshot.read_copied(address, size)
        return self.snapshot.read(address, size)

    def threads(self) -> Sequence[OsThread]:
        return self.snapshot.threads()

    def registers(self, tid: int) -> Mapping[int, int]:
        return self.snapshot.registers(tid)

    def mappings(self) -> Sequence[MemoryRange]:
        return self.snapshot.mappings()

    def note_threads(self) -> None:
        """Notes which threads a walk found not to be Java's. They seldom need more than their stacks."""
        jvm = self.session.jvm
        self._without_java = {thread.tid for thread in self.threads()} - set(
            jvm.threads.hints.last_found if jvm else ()
        )

    def java_threads(self) -> JavaThreads:
        """Says where the JVM keeps each thread's state, so that a pause can read it with no session."""
        jvm = self.session.jvm
        if jvm is None:
            return JavaThreads()
        structs, by_id = jvm.structs, {thread.tid: thread.address for thread in jvm.threads.all()}
        ids = {thread.tid: thread.inner_tid or thread.tid for thread in self.threads()}
        return JavaThreads(
            {tid: by_id[inner] for tid, inner in ids.items() if inner in by_id},
            structs.size_of(vm.THREAD),
            structs.offset(vm.THREAD_VM_STATE),
            structs.offset(vm.THREAD_ANCHOR) + structs.offset(vm.ANCHOR_SP),
            {value for value, name in jvm.threads.hints.vm_states.items() if name not in _MAYBE_NATIVE},
        )

    def prefetch(self, changes: Changes, options: WalkOptions, is_hurried: bool, fell_short: bool) -> None:
        """Walks the threads that have changed. The likeliest needs come first, as the pause may end at any moment."""
        skipped = self._without_java if is_hurried else ()
        ran, touched = ([thread for thread in threads if thread.tid not in skipped] for threads in changes)
        self.session.resumed()
        with suppress(JstackWalkError):
            if ran:
                self.session.touch(ran, options)
            if touched:
                # One collection may touch thousands. It packs what it moves, so a few show where that went.
                with self.snapshot.reaching(_REACH):
                    self.session.touch(touched[:: -(len(touched) // _SAMPLE_SIZE + 1)], options)
            if fell_short and not is_hurried:  # the job needed more than these threads did: virtual ones come and go
                self.session.touch((), options, with_unmounted=True)
