"""Reads the length, the capacity and the contents of the class library's blocking queues."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.hotspot.concurrent.references import CONCURRENT
from dbgplugin.hotspot.heap.containers import Containers
from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.model.records import NamedTuple

UNBOUNDED = 2**31 - 1
DELAYED = CONCURRENT + "ScheduledThreadPoolExecutor$DelayedWorkQueue"


class Fill(NamedTuple):
    length: int
    capacity: int


def fill_of(objects: Objects, queue: int) -> Fill | None:
    """Gives None for a kind of queue that keeps no count, or that is not known."""
    get = objects.get
    for name in map(objects.names.klass, objects.fields.lineage(objects.klass_of(queue))):
        if name == CONCURRENT + "LinkedBlockingQueue":
            return Fill(get(get(queue, "count"), "value"), get(queue, "capacity"))
        if name == CONCURRENT + "LinkedBlockingDeque":
            return Fill(get(queue, "count"), get(queue, "capacity"))
        if name == CONCURRENT + "ArrayBlockingQueue":
            return Fill(get(queue, "count"), objects.length(get(queue, "items")))
        if name in (CONCURRENT + "PriorityBlockingQueue", DELAYED):
            return Fill(get(queue, "size"), UNBOUNDED)
        if name == CONCURRENT + "SynchronousQueue":
            return Fill(0, 0)
        if name.endswith(".jetty.util.BlockingArrayQueue"):
            return Fill(get(get(queue, "_size"), "value"), get(queue, "_maxCapacity"))
    return None


def items_of(objects: Objects, queue: int) -> Iterator[int]:
    """Yields what a queue holds. A damaged one may have no end."""
    contents = Containers(objects).contents(queue)
    return (item[0] for item in contents.items) if contents else iter(())
