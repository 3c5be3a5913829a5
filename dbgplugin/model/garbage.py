"""Switches Python's garbage collector. No other module does."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection(on: bool) -> Iterator[None]:
    """Turns collection on or off for a block.

    Commands run with it off: imports and walks make many objects and no garbage, and a collection must not fall in a
    live JVM's pause. Work that drops one walk after another turns it on again.
    """
    was_on = gc.isenabled()
    (gc.enable if on else gc.disable)()
    try:
        yield
    finally:
        (gc.enable if was_on else gc.disable)()


def never_free(*objects: object) -> None:
    """Leaves these objects, and all garbage so far, to the system. Freeing a big walk takes a sixth of its run."""
    cycle = [*objects]
    cycle.append(cycle)
    gc.freeze()
