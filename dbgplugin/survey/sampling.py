"""Takes samples of single threads of a running JVM, while all the others run on."""

from __future__ import annotations

import time
from collections.abc import Sequence

from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.report import Thread
from dbgplugin.survey.live import LiveJvm
from dbgplugin.survey.report import Recorder

SAMPLES = 36
_FEWEST, _ENOUGH = 5, 12  # that say anything of a thread, and that are worth a longer wait
_SECONDS, _LONGEST_SECONDS = 0.7, 2.5  # for all threads together
_SECONDS_BETWEEN = 0.007  # from the start of one to that of the next
_LEAST_SLEEP = 0.001  # so that the thread runs on between samples, even with one CPU


def sample(live: LiveJvm, tids: Sequence[int]) -> dict[int, list[Thread]]:
    """Gives each thread as it was at a few dozen moments. One that could not be stopped may have no frames."""
    samples: dict[int, list[Thread]] = {tid: [] for tid in tids}
    recorder, start = Recorder(), time.monotonic()
    for done in range(SAMPLES):
        if time.monotonic() - start > (_SECONDS if done >= _ENOUGH else _LONGEST_SECONDS):
            break
        for tid in tids:
            due = time.monotonic() + _SECONDS_BETWEEN / len(tids)
            try:
                with live.sampled(tid) as session:
                    stack = session.stack(tid)
            except JstackWalkError:  # it has ended, or someone else has begun to trace it
                continue
            samples[tid].append(recorder.thread(stack))
            time.sleep(max(due - time.monotonic(), _LEAST_SLEEP))
    return {tid: found for tid, found in samples.items() if len(found) >= _FEWEST}
