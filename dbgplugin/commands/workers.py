"""Worker processes that never outlive the command."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import active_children, get_context, parent_process
from typing import Any, TypeVar

from dbgplugin.commands.termination import Ended, ending_cleanly

_SECONDS_TO_CLEAN_UP = 2
_T = TypeVar("_T")


@contextmanager
def workers(count: int) -> Iterator[Executor]:
    # Spawned, because a progress bar has a thread by the time they start.
    with _Pool(count, get_context("spawn"), _start) as pool:
        try:
            yield pool
        except BaseException:
            # Before Python 3.12, a pool that loses a worker trips over its cancelled tasks.
            threading.excepthook = lambda _: None
            for worker in active_children():  # or the pool would wait for them to finish their work
                worker.terminate()
                worker.join(_SECONDS_TO_CLEAN_UP)
            raise


class _Pool(ProcessPoolExecutor):
    def submit(self, task: Callable[..., _T], /, *arguments: Any, **options: Any) -> Future[_T]:
        return super().submit(_run, task, *arguments, **options)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every worker, and each would print a traceback
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Ends this worker when its parent ends, even one that is killed and can tell nobody."""
    parent = parent_process()
    assert parent
    parent.join()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(_SECONDS_TO_CLEAN_UP)
    os._exit(1)


def _run(task: Callable[..., _T], /, *arguments: Any, **options: Any) -> _T:
    try:
        with ending_cleanly():
            return task(*arguments, **options)
    except Ended as ended:
        os._exit(128 + ended.number)
