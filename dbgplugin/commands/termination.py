"""Lets a command clean up when it is told to end."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from dbgplugin.model import host


class Ended(KeyboardInterrupt):
    """The command was told to end. Whatever cleans up after Ctrl-C does so after this too."""

    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def ending_cleanly() -> Iterator[None]:
    """Turns the first signal to end into an exception. One that was being ignored, as under nohup, still is."""
    earlier = {number: was for number in host.ENDING_SIGNALS if (was := signal.getsignal(number)) != signal.SIG_IGN}

    def end(number: int, _: object) -> None:
        for ending in earlier:  # a second one must not cut the cleaning short
            signal.signal(ending, lambda *_: None)
        raise Ended(number)

    for number in earlier:
        signal.signal(number, end)
    try:
        yield
    finally:
        for number, was in earlier.items():
            signal.signal(number, was)
