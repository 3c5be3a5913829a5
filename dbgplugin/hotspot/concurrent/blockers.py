"""Reads the latch, the semaphore or the full queue at which a thread is parked."""

from __future__ import annotations

from dbgplugin.hotspot.concurrent.queues import fill_of
from dbgplugin.hotspot.concurrent.references import CONCURRENT, AnyThread, References
from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.model.frames import Site
from dbgplugin.model.report import Blocker
from dbgplugin.model.waits import BlockerKind

_COUNTED = {CONCURRENT + "CountDownLatch": BlockerKind.LATCH, CONCURRENT + "Semaphore": BlockerKind.SEMAPHORE}
_PUTS = frozenset({"put", "putFirst", "putLast", "offer", "offerFirst", "offerLast"})


def blocker_of(objects: Objects, references: References, thread: AnyThread, blocker: int) -> Blocker | None:
    outer, _, inner = objects.class_name(blocker).partition("$")
    if outer in _COUNTED:
        return Blocker(_COUNTED[outer], outer, blocker, objects.get(blocker, "state"))
    if inner != "ConditionObject":
        return None
    # A condition does not know its queue.
    for queue in references.in_frames(thread, _slot_of_queue):
        fill = fill_of(objects, queue) if objects.get_optional(queue, "notFull") == blocker else None
        if fill:
            first = objects.get(blocker, "firstWaiter") or None
            return Blocker(BlockerKind.QUEUE, objects.class_name(queue), queue, fill.length, fill.capacity, first)
    return None


def _slot_of_queue(site: Site) -> int | None:
    return 0 if site.method in _PUTS and (site.class_name or "").startswith(CONCURRENT) else None
