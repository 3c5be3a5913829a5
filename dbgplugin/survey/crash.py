"""Puts a process's crashes into its walk."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.report import Crash
from dbgplugin.model.walk import Stack, Walk
from dbgplugin.process.process import Process
from dbgplugin.survey.evidence import gather
from dbgplugin.survey.fault import Fault
from dbgplugin.survey.machine_state import with_unsafe_sites

MAX_CRASHES = 100


def add_crashes(walk: Walk, process: Process, jvm: Jvm | None, faults: Sequence[Fault]) -> None:
    """The walk may show their threads in another mode, cut short, or not at all."""
    if len(faults) > MAX_CRASHES:
        process.warn(f"{len(faults):,} threads crashed, and only the first {MAX_CRASHES} are listed as crashes")
    faults = faults[:MAX_CRASHES]
    shown = {stack.tid: stack for stack in walk.threads}
    crashes = [_crash(process, jvm, fault, fault is faults[0], shown.get(fault.tid)) for fault in faults]
    if any(shown.get(fault.tid) is not fault.stack for fault in faults):
        walk.unabridged = Walk(walk.jvm, [fault.stack for fault in faults], crashes[0], other_crashes=crashes[1:])
        crashes = [replace(crash, frame=walk.shown_index(crash.tid, crash.frame)) for crash in crashes]
    walk.crash, *walk.other_crashes = crashes


def _crash(process: Process, jvm: Jvm | None, fault: Fault, is_first: bool, shown: Stack | None) -> Crash:
    signal = fault.signal
    crash = Crash(
        fault.tid,
        signal.name if signal else None,
        signal.address if signal else None,
        fault.depth if fault.frames else None,
        signal.code if signal else None,
        evidence=gather(process, jvm, fault, is_first),
    )
    return with_unsafe_sites(crash, fault, jvm, shown) if jvm else crash
