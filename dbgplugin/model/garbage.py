"""Keeps Python from spending time on freeing memory. No other module switches its garbage collector."""

from __future__ import annotations

import atexit
import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_kept: list[object] = []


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


def collect() -> None:
    """Frees all garbage now, for the sake of the files that it holds."""
    gc.unfreeze()
    gc.collect()


def keep_to_the_end(*objects: object) -> None:
    """Keeps objects from being freed before the process ends. Freeing a big walk takes a sixth of its run."""
    _kept.extend(objects)


def exit_without_freeing(command: Callable[[], int]) -> int:
    """Runs a command, and has the process end with its status before Python frees every module and object.

    The exit handlers that the command registers run first, and the command must have flushed its output.
    """
    status: list[int] = []
    atexit.register(lambda: status and os._exit(*status))
    with collection(on=False):
        status.append(command())
        gc.freeze()  # or the first collection would go through all that the command made
    return status[0]
