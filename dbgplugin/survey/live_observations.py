"""Reads a running JVM's vital signs and descriptors. None of it needs a pause, so it is done after one."""

from __future__ import annotations

import time

from dbgplugin.hotspot.counters import read_counters
from dbgplugin.model.errors import attempt
from dbgplugin.model.records import replace
from dbgplugin.model.report import Vitals
from dbgplugin.survey.channels import PROCESSES, channels_in_objects
from dbgplugin.survey.live import LiveJvm
from dbgplugin.survey.live_channels import live_channels
from dbgplugin.survey.observations import Observations
from dbgplugin.survey.report import Survey
from dbgplugin.survey.vitals import collections_in, read_vitals
from dbgplugin.targets.live import resources

_SHORTEST_WINDOW = 0.2  # seconds


class Observer:
    """Measures the time spent collecting from its making, which must follow a reading or a dry run."""

    def __init__(self, live: LiveJvm) -> None:
        self._live = live
        with live.running() as session:
            jvm = session.jvm
            counters = attempt(lambda: read_counters(jvm.structs)) if jvm else None
        self._first, self._since = collections_in(counters or {}, None, time.time()), time.monotonic()

    def observed(self, survey: Survey) -> Survey:
        return self.observe(survey).added_to(survey)

    def observe(self, survey: Survey) -> Observations:
        if survey.has_fault or self._live.has_died:
            return Observations()
        pid, about = self._live.process.pid, survey.report.jvm
        with self._live.running() as session:
            jvm, vitals, children = session.jvm, Vitals(), {}
            if jvm:
                vitals = self._with_share(read_vitals(jvm, about.collector if about else None, time.time()))
                children = channels_in_objects(jvm, survey.stacks, session.stack, PROCESSES)
            channels = live_channels(pid, session.process.memory, survey.stacks, children)
        vitals = replace(vitals, threads=resources.threads(pid), descriptors=resources.descriptors(pid))
        return Observations() if self._live.process.has_ended() else Observations(vitals, channels)

    def _with_share(self, vitals: Vitals) -> Vitals:
        before, now, window = self._first.gc_seconds, vitals.gc_seconds, time.monotonic() - self._since
        if before is None or now is None or window < _SHORTEST_WINDOW:
            return vitals
        share, count = min(max((now - before) / window, 0), 1), (vitals.gc_count or 0) - (self._first.gc_count or 0)
        return replace(vitals, gc_share=round(share, 3), gc_window=round(window, 3), gc_count_in_window=count)
