"""What the graph of waits costs."""

import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.survey.session import core_session
from dbgplugin.survey.waits import WaitFinder
from tests.support.hangs import HANGS, hung_core


def hangs(settings):
    """CPU time of the graph of waits, on a stuck pool in which two threads of three wait for one lock"""
    for threads in (settings.workers, 10 * settings.workers):
        waiting = threads * 2 // 3
        with tempfile.TemporaryDirectory() as folder:
            program = HANGS.with_arguments("pool", waiting)
            path = hung_core(settings.jdks[0], program, ("-Xmx256m",), folder=Path(folder)).path
            runs = [_seconds(str(path), waiting) for _ in range(settings.runs)]
        whole, edges, findings = map(statistics.median, zip(*runs))
        yield {
            "Threads": f"{threads:,}",
            "Whole walk": f"{whole:.2f} s",
            "Edges": f"{edges * 1000:.0f} ms",
            "Findings": f"{findings * 1000:.0f} ms",
            "Both, for a thread": f"{(edges + findings) / threads * 1e6:.0f} µs",
            "Share of the walk": f"{(edges + findings) / whole:.0%}",
        }


def _seconds(path, waiting):
    """The edges include Java's locks and their owners, which a walk reads in any case."""
    find, spent = WaitFinder.find, []

    def timed_find(finder, **options):
        before = time.process_time()
        examined = find(finder, **options)
        spent.append(time.process_time() - before)
        return examined

    start = time.process_time()
    with mock.patch.object(WaitFinder, "find", timed_find), open_core(path, FileSearch(), False) as core:
        report = core_session(core).survey(WalkOptions()).report
    walked = time.process_time()
    (finding,) = diagnose(report).findings
    end = time.process_time()
    assert len(finding.tids) == waiting
    return end - start, spent[0], end - walked
