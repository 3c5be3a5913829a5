"""lldb's own backtrace, and Java frames in it as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count, islice

import lldb

from dbgplugin.commands.comparison import alignments
from dbgplugin.frontends.lldb.sessions import LldbSessions, registers_of
from dbgplugin.model.comparison import Backtrace, DebuggerFrame, Outcome, Row
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.frames import Kind
from dbgplugin.model.options import Mode
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.stack import Stack
from dbgplugin.render.text import backtrace
from dbgplugin.survey.session import Session

MAX_FRAMES = 100_000  # of lldb's own, which may be lost and take every word for one
MAX_LISTED = 1000  # frames that lldb has missed at one place

_INVENTED = "[not a real frame]"


def unaided_frames(frame_at: Callable[[int], lldb.SBFrame]) -> Iterator[DebuggerFrame]:
    # lldb gives the frame that holds an inlined call the pc at which that call starts.
    held: tuple[int, int | None] | None = None
    for frame in map(frame_at, count()):
        if not frame.IsValid():
            return
        name = frame.GetFunctionName()
        if name and name.startswith("___lldb_unnamed_symbol"):
            name = None
        sp = None if frame.GetSP() == lldb.LLDB_INVALID_ADDRESS else frame.GetSP()
        pc = held[0] if held and held[1] == sp else frame.GetPC()  # under a signal, lldb may leave the holder out
        held = (pc, sp) if frame.IsInlined() else None
        yield DebuggerFrame(pc, sp, name, frame.IsInlined() or frame.IsArtificial())


def aligned(
    session: Session, tid: int, registers: Mapping[int, int], theirs: list[DebuggerFrame]
) -> tuple[Stack, list[Row]]:
    stack = session.stack(tid, registers)
    alignment = alignments(session, [stack], Mode.MIXED, "lldb", {tid: Backtrace(theirs)})[tid]
    # lldb's own rows for inlined native functions are kept, and ours are not added.
    rows = [row if row.inline is None else Row(Outcome.DEBUGGER_ONLY, None, row.theirs) for row in alignment.rows]
    return stack, [row for row in rows if row.ours is not None or row.theirs is not None]


class _Noted(NamedTuple):
    """The notes of one stack, and the indexes of our frames, by lldb's number for a frame."""

    lines: dict[int, list[str]]
    indexes: dict[int, int]


class FrameNotes:
    """What `frame-format` adds to each of lldb's frames: its Java name, and the frames after it that lldb misses."""

    def __init__(self, plugin: LldbSessions) -> None:
        self._plugin = plugin
        self._last: tuple[object, _Noted] = None, _Noted({}, {})

    def of(self, frame: lldb.SBFrame) -> list[str]:
        """Gives a frame's notes. The first belongs on its own line, and may be empty."""
        thread, index = frame.GetThread(), frame.GetFrameID()
        if index == lldb.UINT32_MAX:  # lldb prints a stop on a thread of its own, and the process has gone on
            return []
        caller = thread.GetFrameAtIndex(index + 1)
        # Every stop prints the innermost frame, which should not take a walk.
        if frame.GetModule().IsValid() and (caller.GetModule().IsValid() or (caller.IsValid() and not index)):
            return []
        return self._noted(thread).lines.get(index, [])

    def index_of(self, frame: lldb.SBFrame) -> int | None:
        """Gives the index of the innermost of our frames that this one stands for. lldb's sp there is only near."""
        if not frame.IsValid() or frame.GetModule().IsValid():
            return None
        return self._noted(frame.GetThread()).indexes.get(frame.GetFrameID())

    def _noted(self, thread: lldb.SBThread) -> _Noted:
        """Gives the notes of a stop. Only whole ones are kept, since lldb's other thread may be in here too."""
        stop, (last_stop, noted) = _stop_of(thread), self._last
        if stop != last_stop:
            noted = _Noted({}, {})
            with suppress(JstackWalkError):  # `jwalk` says what is wrong
                noted = self._read(thread)
            if stop == _stop_of(thread):
                self._last = stop, noted
        return noted

    def _read(self, thread: lldb.SBThread) -> _Noted:
        session = self._plugin.session_of(thread.GetProcess())
        registers = registers_of(session.process.arch, thread.GetFrameAtIndex(0))
        theirs = list(islice(unaided_frames(thread.GetFrameAtIndex), MAX_FRAMES))
        stack, rows = aligned(session, thread.GetThreadID(), registers, theirs)
        notes, indexes = noted = _Noted({}, {})
        lines: list[str] = []
        inlined: list[str] = []  # they wait for the frame that holds them
        for outcome, ours, at, _ in rows:
            text = "" if ours is None else backtrace.with_line(stack, ours)
            site = None if ours is None else stack.frames[ours].site
            if site and site.kind == Kind.INLINED:
                inlined.append(text)
                continue
            if at is None:
                lines += [*inlined, text]
            elif site and site.module is None and theirs[at].name is None:
                indexes[at] = (ours or 0) - len(inlined)
                lines = notes[at] = [*inlined, text]
            else:
                lines = notes[at] = [_INVENTED if outcome is Outcome.INVENTED and theirs[at].name is None else ""]
            inlined = inlined if site is None else []
        for lines in notes.values():
            if len(lines) > MAX_LISTED:
                lines[MAX_LISTED:] = [f"... and {len(lines) - MAX_LISTED:,} more, which jwalk shows"]
        return noted


def _stop_of(thread: lldb.SBThread) -> object:
    process = thread.GetProcess()
    return process.GetUniqueID(), process.GetStopID(True), thread.GetThreadID(), thread.GetFrameAtIndex(0).GetPC()
