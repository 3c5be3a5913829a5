"""The report of a walk."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from dbgplugin.model.comparison import Alignment
from dbgplugin.model.frames import Site
from dbgplugin.model.report import Frame, Report, Thread
from dbgplugin.model.walk import Stack, Walk

# Equal frames are one object, so that a report costs a pointer for each and renderers can cache by identity.
_Places = defaultdict[str, dict[Site, Frame]]  # by via, then by site


def report_of(walk: Walk, alignments: Mapping[int, Alignment] | None = None) -> Report:
    """Alignments with a debugger's backtraces go by thread id."""
    places: _Places = defaultdict(dict)
    return Report(
        threads=tuple([_thread(stack, places, (alignments or {}).get(stack.tid or 0)) for stack in walk.threads]),
        jvm=walk.jvm,
        crash=walk.crash,
        deadlocks=tuple(map(tuple, walk.deadlocks)),
        deadlock_ids=tuple(map(tuple, walk.deadlock_ids)),
        warnings=tuple(walk.warnings),
        unlisted=tuple([_thread(stack, places, None) for stack in walk.unlisted]),
        examined=tuple(walk.examined),
        source=walk.source,
        pid=walk.pid,
        other_crashes=tuple(walk.other_crashes),
    )


def _thread(stack: Stack, places: _Places, alignment: Alignment | None) -> Thread:
    return Thread(
        tid=stack.tid,
        name=stack.name,
        complete=stack.complete,
        frames=_frames(stack, places),
        state=stack.state,
        stop=stack.stop.reason.value if stack.stop else None,
        stop_detail=stack.stop.detail if stack.stop else None,
        gaps=tuple(stack.gaps),
        mounted=stack.mounted,
        carrier_start=stack.carrier_start,
        wait=stack.wait,
        holdup=stack.holdup,
        cpu_seconds=stack.cpu_seconds,
        comparison=alignment.summary() if alignment else None,
        **(vars(stack.details) if stack.details else {}),
    )


def _frames(stack: Stack, places: _Places) -> tuple[Frame, ...]:
    frames = []
    for frame in stack.frames:
        try:
            place = places[frame.registers.via][frame.site]
        except KeyError:
            place = places[frame.via][frame.site] = frame.site.found(frame.via)
        frames.append(frame.record(place) if frame.locks or frame.locals is not None else place)
    return tuple(frames)
