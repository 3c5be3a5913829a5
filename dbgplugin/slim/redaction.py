"""Puts filler in place of all that may be a user's data, unless the report depends on its value.

No reader has to say that a read is speculative. We blank what may be data, walk again, and compare the reports. If they
differ, bisection finds the few values that matter. `Memory.vouch` and the exemptions here only save such trials.
"""

from __future__ import annotations

import os
import signal
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Literal

from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.slim.data import DataFinder, Shown, jvm_structure
from dbgplugin.slim.preview import Blanks, Preview
from dbgplugin.slim.ranges import Range, clipped, merged, without
from dbgplugin.slim.recording import Reader, RecordingMemory
from dbgplugin.survey.session import Session

MAX_TRIALS = 200
_SMALL = {1: 0x20, 2: 0x20, 4: 0x20_0000}  # by size; printable text in Latin-1 or UTF-16 is more


class _Suspect(NamedTuple):
    """What may be data, and was read: a range of memory, or a register."""

    reader: Reader
    memory: Range | None = None
    register: tuple[int, int] | None = None


class Redaction:
    """For a session that has made each of `walks` once, and whose memory has kept all that the slim core will hold."""

    def __init__(self, session: Session, walks: Sequence[WalkOptions], first_reads: Counter[Range]) -> None:
        memory, preview = session.process.memory, session.target
        assert isinstance(memory, RecordingMemory) and isinstance(preview, Preview)
        self.held = memory.ranges()
        self.process = session.process
        self._session = session
        self._walks = walks
        self._memory = memory
        self._preview = preview
        preview.kept_facts = preview.kept_facts._replace(held=self.held)

        self._reports = list(self._walk(walks, Blanks()))
        reads = memory.reads.copy()
        # What a second walk does not read again was kept for the life of the process: the JVM's tables, and libraries.
        exempt = [*memory.vouched, *(span for span, count in first_reads.items() if count > reads[span])]
        wants_locals = any(options.locals for options in walks)
        if wants_locals:
            list(self._walk([replace(options, locals=False) for options in walks], Blanks()))
            exempt += reads.keys() - memory.reads.keys()
        memory.limit_to(None)
        self._finder = DataFinder(session.process, session.jvm)
        shown = Shown(self._reports, preview.arch.byte_order)
        exempt += self._harmless(list(reads), merged(exempt), shown)
        registers = set() if wants_locals else set(self._data_registers(shown))
        self._all = Blanks(self._data_in(self.held, merged(exempt)), registers)
        parts = {part: memory.readers[span] for span in reads for part in clipped(self._all.memory, *span)}
        self._suspects = _disjoint(parts)
        self._suspects += (_Suspect((), register=register) for register in sorted(registers))

    def apply(self) -> list[str]:
        """Leaves the session's target with its final blanks. Gives warnings."""
        kept: list[_Suspect] = []
        untested = 0
        if self._suspects and not self._is_enough(self._walks, [], []):
            self._reports = list(self._walk(self._walks, self._sparing(self._suspects)))
            for walks in self._walks[:1], self._walks:  # the first needs most of what any does, and is cheaper alone
                is_enough = partial(self._is_enough, walks, kept)
                if not is_enough([]):
                    settled = set(kept)
                    needed, left = _bisect([one for one in self._suspects if one not in settled], is_enough)
                    kept, untested = [*kept, *needed, *left], untested + len(left)
        self._show(self._sparing(kept))
        if untested:
            return [f"the report depends on too many values to try each, so {untested:,} that may be data are kept"]
        return []

    def _harmless(self, reads: list[Range], exempt: list[Range], shown: Shown) -> list[Range]:
        """Finds the reads that look like data, but are in the report anyway or are the JVM's structure."""
        found = [span for span in reads if self._is_small_int(span)]
        data = self._data_in(merged(reads), merged([*exempt, *found]))
        found += [span for span in reads if any(clipped(data, *span)) and shown.has(self._memory.peek(*span))]
        if jvm := self._session.jvm:
            with suppress(TargetError):
                found += jvm_structure(jvm, without(data, merged(found)))
        return found

    def _is_small_int(self, span: Range) -> bool:
        """Whether this is a byte, a short or an int that holds no text, whatever else lies in its word."""
        start, end = span
        if end - start not in _SMALL or start % (end - start):
            return False
        order: Literal["little", "big"] = "little" if self._preview.arch.byte_order == "<" else "big"
        return abs(int.from_bytes(self._memory.peek(start, end), order, signed=end - start == 4)) < _SMALL[end - start]

    def _data_in(self, ranges: list[Range], exempt: list[Range]) -> list[Range]:
        """Finds what may be data. A word stays in one piece, or each part of it might pass for a small number."""
        found = []
        for start, end in ranges:
            if (parts := list(clipped(exempt, start, end))) != [(start, end)]:
                content = bytearray(self._memory.peek(start, end))
                for low, high in parts:
                    content[low - start : high - start] = bytes(high - low)
                found += self._finder.find(start, bytes(content))
        return without(found, exempt)

    def _data_registers(self, shown: Shown) -> Iterator[tuple[int, int]]:
        for thread in self._preview.threads():
            for number, value in (attempt(partial(self._preview.registers, thread.tid)) or {}).items():
                if value not in shown.numbers and self._finder.is_data(value):
                    yield thread.tid, number

    def _sparing(self, kept: Sequence[_Suspect]) -> Blanks:
        memory = without(self._all.memory, merged(suspect.memory for suspect in kept if suspect.memory))
        return Blanks(memory, {*self._all.registers}.difference(suspect.register for suspect in kept))

    def _is_enough(self, walks: Sequence[WalkOptions], kept: list[_Suspect], more: list[_Suspect]) -> bool:
        """Whether the reports stay the same with no data but this."""

        def is_same() -> bool:
            return all(new == old for new, old in zip(self._walk(walks, self._sparing(kept + more)), self._reports))

        return _in_child(is_same)

    def _walk(self, walks: Sequence[WalkOptions], blanks: Blanks) -> Iterator[object]:
        self._show(blanks)
        return ((survey.report, survey.unabridged) for survey in map(self._session.survey, walks))

    def _show(self, blanks: Blanks) -> None:
        self._preview.blanks = blanks
        self._session.resumed()
        self._memory.limit_to(self.held)
        self._memory.reads = Counter()


def _disjoint(reads: dict[Range, Reader]) -> list[_Suspect]:
    """Cuts reads where they overlap, so that one value that is needed does not keep a long read around it."""
    cuts = sorted({*chain(*reads)})
    pieces: dict[Range, Reader] = {}
    for start, end in sorted(reads, key=lambda span: span[1] - span[0]):
        inside = cuts[bisect_left(cuts, start) : bisect_right(cuts, end)]
        for piece in zip(inside, inside[1:]):
            pieces.setdefault(piece, reads[start, end])
    return [_Suspect(pieces[piece], memory=piece) for piece in sorted(pieces)]


def _in_child(test: Callable[[], bool]) -> bool:
    """Runs a test in a fork, so that what a walk makes of filler stays out of the session's caches."""
    child = os.fork()
    if not child:
        passed = False
        try:
            passed = test()
        finally:
            os._exit(0 if passed else 1)
    try:
        return os.waitpid(child, 0)[1] == 0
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
