"""Puts filler in place of all that may be a user's data, unless the report depends on its value.

No reader has to say that a read is speculative. We blank what may be data, walk again, and compare the reports. If they
differ, bisection finds the few values that matter. `Memory.vouch` and the exemptions here only save such trials.
"""

from __future__ import annotations

import os
import signal
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, takewhile
from operator import itemgetter
from typing import Literal, Optional

from dbgplugin.model import garbage, host
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.ranges import Range, clipped, merged, with_parts, without
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Report
from dbgplugin.process.process import Process
from dbgplugin.slim.data import DataFinder, Shown
from dbgplugin.slim.preview import Blanks, Preview
from dbgplugin.slim.recording import Reader, RecordingMemory
from dbgplugin.survey.session import Session

_Reports = tuple[Report, Optional[Report]]  # of one walk: as shown, and unabridged

MAX_TRIALS = 200
_SMALL = {1: 0x20, 2: 0x20, 4: 0x20_0000}  # by size; printable text in Latin-1 or UTF-16 is more


class _Suspect(NamedTuple):
    """What may be data, and was read: a range of memory, or a register."""

    reader: Reader
    memory: Range | None = None
    register: tuple[int, int] | None = None


class Redaction:
    """For a session that has made each of `walks` once, and whose memory has kept all that the slim core will hold."""

    def __init__(self, session: Session, walks: Sequence[WalkOptions], first_reads: Mapping[Range, int]) -> None:
        memory, preview = session.process.memory, session.target
        assert isinstance(memory, RecordingMemory) and isinstance(preview, Preview)
        self.held = memory.close()
        self._preview = preview
        self._session = session
        self._walks = walks
        self._memory = memory
        preview.kept_facts = preview.kept_facts._replace(held=self.held)

        self._reports = dict(zip(walks, self._walk(walks, Blanks())))
        reads = memory.reads
        if not host.CAN_FORK:
            self._reports = dict(zip(walks, self._trial(walks, Blanks())))
        # What a second walk does not read again was kept for the life of the process: the JVM's tables, and libraries.
        exempt = [*memory.vouched, *(span for span, count in first_reads.items() if count > reads.get(span, 0))]
        wants_locals = any(options.locals for options in walks)
        if wants_locals:
            list(self._walk([replace(options, locals=False, own_registers=True) for options in walks], Blanks()))
            exempt += reads.keys() - memory.reads.keys()
        with memory.unrecorded():
            shown = Shown([*self._reports.values()], preview.arch.byte_order)
            self._finder = DataFinder(session.process, session.jvm, shown.numbers)
            registers = set() if wants_locals else set(self._data_registers(shown))
            self._all = Blanks(self._data(sorted(reads, key=itemgetter(0)), merged(exempt), shown), registers)

    def apply(self) -> list[str]:
        """Leaves the session's target with its final blanks. Gives warnings."""
        kept: list[_Suspect] = []
        untested = 0
        # A sample needs most of what all threads do, and is far cheaper to try.
        walks = sorted(self._walks, key=lambda walk: walk.sample is None)
        while walks := walks[self._count_same(walks, kept) :]:
            walk = walks.pop(0)
            needed, left = _bisect(self._suspects(walk, kept), partial(self._is_enough, walk, kept))
            kept, untested = [*kept, *needed, *left], untested + len(left)
        self._show(self._sparing(kept))
        if untested:
            return [f"the report depends on too many values to try each, so {untested:,} that may be data are kept"]
        return []

    def _suspects(self, walk: WalkOptions, kept: list[_Suspect]) -> list[_Suspect]:
        """Lists the blanks that a walk meets. With all of them back, it gives the report that trials are held to."""
        memory, blanks = self._memory, self._sparing(kept)
        readers = memory.readers = {}
        list(self._walk([walk], Blanks()))
        memory.readers = None
        suspects = _disjoint({part: readers[span] for span in memory.reads for part in clipped(blanks.memory, *span)})
        suspects += (_Suspect((), register=register) for register in sorted(blanks.registers))
        if not self._is_enough(walk, kept, suspects):
            skimmed = merged(part for span in memory.skimmed for part in clipped(blanks.memory, *span))
            known = merged(suspect.memory for suspect in suspects if suspect.memory)
            suspects += (_Suspect((), memory=part) for part in without(skimmed, known))
            (self._reports[walk],) = self._trial([walk], self._sparing(kept + suspects))
        return suspects

    def _data(self, reads: list[Range], exempt: list[Range], shown: Shown) -> list[Range]:
        """Finds what may be data, but for reads that are in the report anyway or are the JVM's structure."""
        exempt = merged([*exempt, *filter(self._is_small_int, reads)])
        read = merged(reads)
        data = self._data_in(read, exempt)
        found: list[Range] = []
        with suppress(TargetError):
            found += self._finder.jvm_structure(data)
        doubtful = (span for span, parts in with_parts(reads, without(data, merged(found))) if parts)
        found += [span for span in doubtful if shown.has(self._memory.peek(*span))]
        # Exempting more leaves no new data, so what was read whole and has none left is not looked at again.
        clean = {span for span, parts in with_parts(read, without(data, merged(found))) if not parts}
        return self._data_in([span for span in self.held if span not in clean], merged([*exempt, *found]))

    def _is_small_int(self, span: Range) -> bool:
        """Whether this is a byte, a short or an int that holds no text, whatever else lies in its word."""
        start, end = span
        if end - start not in _SMALL or start % (end - start):
            return False
        order: Literal["little", "big"] = "little" if self._preview.arch.byte_order == "<" else "big"
        return abs(int.from_bytes(self._memory.peek(start, end), order, signed=end - start == 4)) < _SMALL[end - start]

    def _data_in(self, ranges: list[Range], exempt: list[Range]) -> list[Range]:
        """Finds what may be data. A word stays in one piece, or each part of it might pass for a small number."""

        def pieces() -> Iterator[tuple[int, bytes]]:
            for span, parts in with_parts(ranges, exempt):
                if not parts:
                    yield span[0], self._memory.peek(*span)
                elif parts[0] != span:
                    start, content = span[0], bytearray(self._memory.peek(*span))
                    for low, high in parts:
                        content[low - start : high - start] = bytes(high - low)
                    yield start, bytes(content)

        return without(self._finder.find_in(pieces()), exempt)

    def _data_registers(self, shown: Shown) -> Iterator[tuple[int, int]]:
        is_data = cache(self._finder.is_data)
        for thread in self._preview.threads():
            for number, value in (attempt(partial(self._preview.registers, thread.tid)) or {}).items():
                if value not in shown.numbers and is_data(value):
                    yield thread.tid, number

    def _sparing(self, kept: Sequence[_Suspect]) -> Blanks:
        memory = without(self._all.memory, merged(suspect.memory for suspect in kept if suspect.memory))
        return Blanks(memory, {*self._all.registers}.difference(suspect.register for suspect in kept))

    def _is_enough(self, walk: WalkOptions, kept: list[_Suspect], more: list[_Suspect]) -> bool:
        return bool(self._count_same([walk], kept + more))

    def _count_same(self, walks: Sequence[WalkOptions], kept: list[_Suspect]) -> int:
        """Counts the walks before the first whose report changes with no data but this."""

        def trials() -> Iterator[bool]:
            return map(_are_same, self._trial(walks, self._sparing(kept)), map(self._reports.__getitem__, walks))

        if not host.CAN_FORK:
            return _count_passed(trials)
        return _in_child(trials) if walks else 0

    def _trial(self, walks: Sequence[WalkOptions], blanks: Blanks) -> Iterator[_Reports]:
        """Walks for a comparison. With no fork to keep filler out of our caches, each walk gets a new session."""
        return self._walk(walks, blanks) if host.CAN_FORK else (self._walk_afresh(walk, blanks) for walk in walks)

    def _walk_afresh(self, walk: WalkOptions, blanks: Blanks) -> _Reports:
        preview, search = self._preview.with_blanks(blanks), self._session.process.search
        process = Process(preview, search, RecordingMemory)
        assert isinstance(process.memory, RecordingMemory)
        process.memory.refuse_all_but(self.held)
        with garbage.collection(on=True):  # of the earlier sessions
            survey = Session(preview, search, process).survey(walk)
        return survey.report, survey.unabridged

    def _walk(self, walks: Sequence[WalkOptions], blanks: Blanks) -> Iterator[_Reports]:
        self._show(blanks)
        return ((survey.report, survey.unabridged) for survey in map(self._session.survey, walks))

    def _show(self, blanks: Blanks) -> None:
        self._preview.blanks = blanks
        self._session.resumed()
        self._memory.reads, self._memory.skimmed = {}, set()


def _are_same(new: _Reports, old: _Reports) -> bool:
    """Compares reports, and the frames that many threads share only once."""
    pairs = list(zip(new[0].threads, old[0].threads))
    stacks = {(id(ours.frames), id(theirs.frames)): (ours.frames, theirs.frames) for ours, theirs in pairs}
    if len(new[0].threads) != len(old[0].threads) or any(ours != theirs for ours, theirs in stacks.values()):
        return False
    threads = tuple(replace(ours, frames=theirs.frames) for ours, theirs in pairs)
    return (replace(new[0], threads=threads), new[1]) == old


def _disjoint(reads: dict[Range, Reader]) -> list[_Suspect]:
    """Cuts reads where they overlap, so that one value that is needed does not keep a long read around it."""
    cuts = sorted({*chain(*reads)})
    pieces: dict[Range, Reader] = {}
    for start, end in sorted(reads, key=lambda span: span[1] - span[0]):
        inside = cuts[bisect_left(cuts, start) : bisect_right(cuts, end)]
        for piece in zip(inside, inside[1:]):
            pieces.setdefault(piece, reads[start, end])
    return [_Suspect(pieces[piece], memory=piece) for piece in sorted(pieces)]


def _count_passed(tests: Callable[[], Iterator[bool]]) -> int:
    """Counts the tests before the first that fails or raises."""
    passed = 0
    with suppress(Exception):
        for _ in takewhile(bool, tests()):
            passed += 1
    return passed


def _in_child(tests: Callable[[], Iterator[bool]]) -> int:
    """Counts the tests that pass in a row. A fork keeps what a walk makes of filler out of our caches."""
    child = os.fork()
    if not child:
        passed = 0
        try:
            passed = _count_passed(tests)
        finally:
            os._exit(passed)
    try:
        return max(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 0)
    except BaseException:
        with suppress(OSError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        raise


def _bisect(
    suspects: list[_Suspect], is_enough: Callable[[list[_Suspect]], bool]
) -> tuple[list[_Suspect], list[_Suspect]]:
    """Gives the suspects that are needed, and those for which no trial was left.

    Those of one reader mostly share a fate, so readers are told apart first, and the largest of them comes last.
    """
    needed: list[_Suspect] = []
    pending = _halves(suspects) if suspects[1:] else [[suspect] for suspect in suspects]
    for _ in range(MAX_TRIALS):
        if not pending:
            break
        pending.sort(key=lambda group: (any(one.reader != group[0].reader for one in group), -len(group)))
        group = pending.pop()
        if not is_enough([*needed, *chain(*pending)]):
            if len(group) == 1:
                needed += group
            else:
                pending += _halves(group)
    return needed, [*chain(*pending)]


def _halves(group: list[_Suspect]) -> list[list[_Suspect]]:
    by_reader: dict[Reader, list[_Suspect]] = defaultdict(list)
    for suspect in group:
        by_reader[suspect.reader].append(suspect)
    parts = list(by_reader.values()) if len(by_reader) > 1 else [[suspect] for suspect in group]
    middle = len(parts) // 2
    return [[*chain(*parts[:middle])], [*chain(*parts[middle:])]]
