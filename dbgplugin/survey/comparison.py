"""Pairs frames by pc and by position on the stack, and judges those that are left over."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from dbgplugin.model.comparison import Alignment, Backtrace, DebuggerFrame, Outcome, Row
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.report import Inline
from dbgplugin.model.stack import Stack
from dbgplugin.model.stops import StopReason

_UNBOUNDED = 1 << 64
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")


def compare(
    debugger: str, stack: Stack, backtrace: Backtrace, is_code: Callable[[int], bool], interleaved: bool = True
) -> Alignment:
    """Aligns a debugger's backtrace with our stack.

    `interleaved` is false for the modes that leave out the native frames below the first Java frame.
    """
    ours, theirs = stack.frames, backtrace.frames
    doubts = _doubts(stack, interleaved)
    rows: list[Row] = []
    our_next = their_next = 0
    for our_end, their_end in (*_pairs(ours, theirs), (len(ours), len(theirs))):
        last = our_end == len(ours)
        if not (last and stack.stop and stack.stop.reason is StopReason.MAX_DEPTH):
            vouched = bisect_left(doubts, our_next) == bisect_left(doubts, our_end + 1)
            for at in range(their_next, their_end):
                frame = theirs[at]
                wrong = not frame.inlined and (vouched or not is_code(frame.pc))
                rows.append(Row(Outcome.INVENTED if wrong else Outcome.DEBUGGER_ONLY, None, at))
        if not (last and backtrace.cut):
            # Calls that the debugger knows to be inlined stay next to the frame that holds them.
            split = len(rows)
            while not last and split and (held := rows[split - 1]).ours is None and theirs[held.theirs or 0].inlined:
                split -= 1
            rows[split:split] = [Row(Outcome.MISSED, at, None) for at in range(our_next, our_end)]
        if not last:
            _add_inlines(rows, our_end, ours[our_end].site.inlines, theirs)
            rows.append(Row(_agreement(ours[our_end], theirs[their_end]), our_end, their_end))
        our_next, their_next = our_end + 1, their_end + 1
    return Alignment(debugger, backtrace, rows)


def _add_inlines(rows: list[Row], holder: int, inlines: Sequence[Inline], theirs: Sequence[DebuggerFrame]) -> None:
    """Pairs inlined calls from the outermost, since a debugger hides the inner ones that start at the very pc."""
    paired: list[Row] = []
    for index in reversed(range(len(inlines))):
        at = rows[-1].theirs if rows and rows[-1].ours is None else None
        if at is not None and theirs[at].inlined and _bare(inlines[index].symbol) in (theirs[at].name or ""):
            paired.append(Row(Outcome.AGREED, holder, rows.pop().theirs, index))
        else:
            paired.append(Row(Outcome.MISSED, holder, None, index))
    rows += reversed(paired)


def _bare(name: str | None) -> str:
    """The last word outside any brackets: each demangler spells the rest in its own way."""
    name, found = name or "", 1
    while found:
        name, found = _BRACKETED.subn("", name)
    return "".join(re.findall(r"\w+", name)[-1:])


def _doubts(stack: Stack, interleaved: bool) -> list[int]:
    """Sorted indexes of our frames, the end included, above which there may be a frame that we don't have."""
    doubts = {*stack.gaps, *(at for at, frame in enumerate(stack.frames) if frame.is_guess)}
    if stack.stop:
        doubts.add(len(stack.frames))
    if not interleaved:
        java = next((at for at, frame in enumerate(stack.frames) if frame.is_java), len(stack.frames))
        doubts.update(range(java, len(stack.frames) + 1))
    return sorted(doubts)


def _agreement(ours: StackFrame, theirs: DebuggerFrame) -> Outcome:
    named = ours.is_java or ours.site.symbol is not None
    if ours.site.kind == Kind.SIGNAL or named == (theirs.name is not None):
        return Outcome.AGREED
    return Outcome.UNNAMED if named else Outcome.DEBUGGER_NAMED


def _pairs(ours: Sequence[StackFrame], theirs: Sequence[DebuggerFrame]) -> Iterator[tuple[int, int]]:
    """Indexes of the same machine frame on both sides, both rising."""
    machine = [at for at, frame in enumerate(ours) if frame.site.kind != Kind.INLINED]
    sps = [ours[at].registers.sp for at in machine]
    by_pc: dict[int, list[tuple[int, int]]] = {}
    for position, at in enumerate(machine):
        by_pc.setdefault(ours[at].site.pc, []).append((sps[position], position))
    for places in by_pc.values():
        places.sort()
    exact = {(frame.pc, frame.sp) for frame in theirs}

    def fits(position: int, frame: DebuggerFrame) -> bool:
        """Whether a debugger's frame is this one of ours.

        A debugger that follows frame pointers finds the right pc, but an sp that is only near.
        """
        if frame.sp is None or frame.sp == sps[position]:
            return True
        above = sps[position - 1] if position else -1
        below = sps[position + 1] if position + 1 < len(sps) else _UNBOUNDED
        return above < frame.sp < below and (frame.pc, sps[position]) not in exact

    previous = -1
    for their_index, frame in enumerate(theirs):
        places = [] if frame.inlined else by_pc.get(frame.pc, [])
        near = bisect_left(places, (frame.sp or 0, 0))
        for _, position in places if frame.sp is None else places[max(near - 1, 0) : near + 1]:
            if position > previous and fits(position, frame):
                previous = position
                yield machine[position], their_index
                break
