"""Walks a few threads in a pause, only so that the pages they need are copied. What it finds is thrown away."""

from __future__ import annotations

from dbgplugin.model.options import WalkOptions
from dbgplugin.targets.live.running import Changes
from dbgplugin.targets.live.snapshot import Snapshot
from dbgplugin.walk.session import Session

_SAMPLE_SIZE = 6
_REACH = 512 << 10


def threads_without_java(session: Session) -> set[int]:
    """As the session's last walk found them. Their frames need nothing but their stacks, and are slow to look for."""
    found = session.jvm.threads.hints.last_found if session.jvm else {}
    return {thread.tid for thread in session.target.threads()}.difference(found)


def scout(session: Session, snapshot: Snapshot, changes: Changes, options: WalkOptions) -> None:
    session.resumed()
    if changes.ran:
        session.touch(changes.ran, options)
    if changes.touched:
        # One collection may touch thousands of idle threads. It packs what it moves, so a few show where that went.
        snapshot.reach = _REACH
        session.touch(changes.touched[:: -(len(changes.touched) // _SAMPLE_SIZE + 1)], options)
        snapshot.reach = 0
