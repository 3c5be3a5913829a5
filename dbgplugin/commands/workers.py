"""Worker processes that never outlive the command."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import active_children, get_context
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from dbgplugin.commands.termination import Ended, ending_cleanly
from dbgplugin.model import host

_SECONDS_TO_CLEAN_UP = 2
_T = TypeVar("_T")


@contextmanager
def workers(count: int) -> Iterator[Executor]:
    context = get_context("spawn")  # because a progress bar has a thread by the time they start
    lifeline, our_end = context.Pipe(duplex=False)
    with lifeline, our_end, _Pool(min(count, host.MOST_WORKERS), context, _start, (lifeline,)) as pool:
        try:
            yield pool
        except BaseException:
            # Before Python 3.12, a pool that loses a worker trips over its cancelled tasks.
            threading.excepthook = lambda _: None
            our_end.close()  # or the pool would wait for them to finish their work
            for worker in active_children():
                worker.join(_SECONDS_TO_CLEAN_UP)
                worker.terminate()
            raise


class _Pool(ProcessPoolExecutor):
    def submit(self, task: Callable[..., _T], /, *arguments: Any, **options: Any) -> Future[_T]:
        return super().submit(_run, task, *arguments, **options)


def _start(lifeline: Connection) -> None:
    for number in host.KEYBOARD_SIGNALS:  # Ctrl-C reaches every worker, and each would print a traceback
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()


def _end_with_parent(lifeline: Connection) -> None:
    """Ends this worker when its parent closes the pipe, as even one that is killed does."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    host.signal_main_thread(signal.SIGTERM)
    time.sleep(_SECONDS_TO_CLEAN_UP)
    os._exit(1)


def _run(task: Callable[..., _T], /, *arguments: Any, **options: Any) -> _T:
    try:
        with ending_cleanly():
            return task(*arguments, **options)
    except Ended as ended:
        os._exit(128 + ended.number)
