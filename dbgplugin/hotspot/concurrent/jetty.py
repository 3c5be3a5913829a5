"""Reads Jetty's QueuedThreadPool. It keeps no count of tasks, and lends threads to its connectors."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.model.frames import StackFrame

_FIELDS = "_jobs", "_maxThreads", "_threads"
_LENT = (
    "AbstractConnector$Acceptor.run",
    "ManagedSelector$SelectorProducer.produce",
    "ReservedThread.reservedWait",
    "ReservedThread.waitForTask",
)


def pool_run_by(objects: Objects, task: int) -> int | None:
    """Gives the pool whose worker's loop this task is."""
    pool = objects.get_optional(task, "this$0") if objects.class_name(task).endswith("ThreadPool$Runner") else None
    return pool if pool and all(objects.field(pool, name) for name in _FIELDS) else None


def is_lent(frames: Sequence[StackFrame]) -> bool:
    """Whether a worker accepts, selects or is kept in reserve to select, and so takes no task from the queue."""
    return any(frame.site.name.endswith(_LENT) for frame in frames)


def has_task(frames: Sequence[StackFrame]) -> bool:
    return any(frame.site.method == "runJob" for frame in frames)


def head_of(objects: Objects, queue: int) -> int | None:
    """Gives the index of a BlockingArrayQueue's first item, which ends the first half of a padded array."""
    indexes = objects.get_optional(queue, "_indexes")
    if not indexes:
        return None
    first, size = objects.first_element(indexes)
    return objects.value_at(first + size * max(objects.length(indexes) // 2 - 1, 0), "I")
