"""Walks a few threads in a pause, only so that the pages they need are copied. What it finds is thrown away."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.target import MemoryRange, OsThread
from dbgplugin.native.analysis.disassembly import with_capstone
from dbgplugin.survey.session import Session
from dbgplugin.targets.live.running import Changes
from dbgplugin.targets.live.snapshot import Snapshot

_SAMPLE_SIZE = 6
_REACH = 512 << 10


class Scout:
    """A Target that shows one snapshot after another, to a session that keeps its tables and symbols meanwhile."""

    debug_info = kept_facts = None

    def __init__(self, snapshot: Snapshot, search: FileSearch) -> None:
        self.snapshot = snapshot
        self.arch = snapshot.arch
        self.pid = snapshot.pid
        self.session = Session(self, search)
        self.session.disassemble = with_capstone
        self._without_java: Collection[int] = ()

    def read(self, address: int, size: int) -> bytes:
        return self.snapshot.read(address, size)

    def threads(self) -> Sequence[OsThread]:
        return self.snapshot.threads()

    def registers(self, tid: int) -> Mapping[int, int]:
        return self.snapshot.registers(tid)

    def mappings(self) -> Sequence[MemoryRange]:
        return self.snapshot.mappings()

    def note_threads(self) -> None:
        """After a walk. A thread that is not Java's seldom needs more than its stack, and is slow to look for."""
        jvm = self.session.jvm
        self._without_java = {thread.tid for thread in self.threads()} - set(
            jvm.threads.hints.last_found if jvm else ()
        )

    def explore(self, changes: Changes, options: WalkOptions, is_hurried: bool, fell_short: bool) -> None:
        """The snapshot is a new one by now. The likeliest needs come first, as its pause may end at any moment."""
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
