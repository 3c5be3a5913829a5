"""Turns walked stacks, whose frames have registers, into the threads of a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import attrgetter

from dbgplugin.model.frames import Site, StackFrame
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Frame, Report, Thread
from dbgplugin.model.stack import Stack, ThreadDetails
from dbgplugin.model.target import SI_QUEUE, SI_USER

_MOST_RECENT, _LONGEST_COMPARED = 256, 2000  # stacks, and frames of one
_NO_DETAILS = ThreadDetails()
_is_java = attrgetter("site.method")
_what_is_recorded = attrgetter("site", "registers.via", "locks")  # of a stack that shares frames, and so has no locals


class Survey(NamedTuple):
    """The facts of a process. `diagnose.diagnosed` draws the conclusions."""

    report: Report
    stacks: Sequence[Stack]  # those of its threads; of unmounted ones only with the option own_registers
    # Where the report shows less of the crashed threads than there is: their whole stacks, and where it has each frame.
    unabridged: Report | None = None
    shown_at: Mapping[tuple[int, int], int] | None = None  # by tid and index
    has_unmounted: bool = False  # whether it met unmounted virtual threads, of which a thorough survey reads more

    @property
    def has_fault(self) -> bool:
        """Whether the process crashed, other than by a signal that was sent to it."""
        crash = self.report.crash
        return crash is not None and crash.code not in (SI_USER, SI_QUEUE)

    def having(self, **fields: object) -> Survey:
        """Gives a copy whose report has these fields replaced."""
        return self._replace(report=replace(self.report, **fields))  # type: ignore[arg-type]

    def warned(self, warnings: Iterable[str]) -> Survey:
        """Gives a copy whose report has these warnings too."""
        return self.having(warnings=(*self.report.warnings, *warnings))


class Recorder:
    """Makes equal frames one object, and equal stacks mostly one tuple, so that renderers can cache by identity."""

    def __init__(self) -> None:
        self._known: defaultdict[str, dict[Site, Frame]] = defaultdict(dict)  # by via, then by site
        self._with_locks: dict[int, Frame] = {}
        self._shared: dict[StackFrame, tuple[Frame, ...]] = {}
        self._recent: dict[Hashable, tuple[Frame, ...]] = {}

    def threads(self, stacks: Iterable[Stack]) -> tuple[Thread, ...]:
        return tuple(map(self.thread, stacks))

    def thread(self, stack: Stack) -> Thread:
        details, stop = stack.details or _NO_DETAILS, stack.stop
        last_java = None if stack.tid is None else next(filter(_is_java, stack.frames), None)
        return Thread(
            tid=stack.tid,
            name=stack.name,
            complete=stop is None,
            frames=self._frames(stack),
            state=stack.state,
            stop=stop and stop.reason,
            stop_detail=stop and stop.detail,
            gaps=tuple(stack.gaps),
            mounted=stack.mounted,
            carrier_start=stack.carrier_start,
            wait=stack.wait,
            blocker=stack.blocker,
            holdup=stack.holdup,
            cpu_seconds=stack.cpu_seconds,
            last_java_sp=last_java.registers.sp if last_java else None,
            **details._asdict(),
        )

    def _frames(self, stack: Stack) -> tuple[Frame, ...]:
        if stack.shared_from is None:
            own = self._recorded(stack.frames)
            if len(own) > _LONGEST_COMPARED:
                return own
            ids = tuple(map(id, own))
            return self._recent.get(ids) or self._remember(ids, own)
        last = stack.frames[-1]  # it stands for all that came with it
        key = last, *map(_what_is_recorded, stack.own_frames)
        if frames := self._recent.get(key):
            return frames
        if last not in self._shared:
            self._shared[last] = self._recorded(stack.frames[stack.shared_from :])
        return self._remember(key, self._recorded(stack.own_frames) + self._shared[last])

    def _remember(self, key: Hashable, frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
        if len(self._recent) >= _MOST_RECENT:
            self._recent.clear()
        self._recent[key] = frames
        return frames

    def _recorded(self, frames: Iterable[StackFrame]) -> tuple[Frame, ...]:
        records, known = [], self._known
        for frame in frames:
            try:
                plain = known[frame.registers.via][frame.site]
            except KeyError:
                plain = known[frame.via][frame.site] = frame.site.found(frame.via)
            if frame.locals is not None:
                plain = frame.record(plain)
            elif frame.locks:  # many may wait at one lock
                last = self._with_locks.get(id(plain))
                same = last if last and last.locks == frame.locks else frame.record(plain)
                plain = self._with_locks[id(plain)] = same
            records.append(plain)
        return tuple(records)
