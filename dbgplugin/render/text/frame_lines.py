"""Writes the numbered lines of a stack's frames, with recursion folded."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence

from dbgplugin.model.report import Crash, Frame, Thread
from dbgplugin.render.text import frame_text, machinery
from dbgplugin.render.text.folding import Run, fold
from dbgplugin.render.text.style import Role, Style

_LINES_PER_PIECE = 2000
_MOST_KEPT = 256  # stacks
# Wide enough that a frame's locks and locals start under its name.
_CONTENTS_INDENT = "\n" + " " * 43


def repeat_note(run: Run) -> str:
    what = "the frame above repeats" if run.period == 1 else f"the {run.period} frames above repeat"
    return f"... {what} {run.repeats:,} more times, to #{run.end + run.period * run.repeats - 1}"


class FrameLines:
    """Lives for one report, in which equal frames and equal stacks are mostly one object."""

    def __init__(self, style: Style, crashes: Sequence[Crash], folds_machinery: bool) -> None:
        self._style = style
        self._crashes = {crash.tid: crash for crash in reversed(crashes)}
        self._folds_machinery = folds_machinery
        self._frames: dict[int, str] = {}
        self._stacks: dict[int, list[str]] = {}
        self._inlines: dict[str, list[str]] = {}  # by the text of the frame that holds them

    def of(self, thread: Thread, depth: int | None = None) -> Iterable[str]:
        """Gives pieces of text for so many of a thread's frames, or for all."""
        is_plain = not (depth or thread.gaps or thread.mounted or thread.tid in self._crashes or self._folds_machinery)
        if not is_plain or len(thread.frames) > _LINES_PER_PIECE:
            return self._pieces(thread, depth)
        if id(thread.frames) not in self._stacks:
            if len(self._stacks) >= _MOST_KEPT:
                self._stacks.clear()
            self._stacks[id(thread.frames)] = list(self._pieces(thread, depth))
        return self._stacks[id(thread.frames)]

    def _pieces(self, thread: Thread, depth: int | None) -> Iterator[str]:
        known, crash = self._frames, self._crashes.get(thread.tid)
        texts = [known.get(id(frame)) or self._text(frame) for frame in thread.frames[:depth]]
        width, fault = max(4, len(str(len(texts))) + 1), crash.frame if crash else None
        notes, hidden = self._notes(thread), set[int]()
        if self._folds_machinery:
            for start, (end, words) in machinery.machinery(thread, crash).items():
                folded = f"{f'#{start}'.rjust(width)}  to #{end - 1}: {words}"
                notes[start] = notes.get(start, "") + self._note(Role.FAINT, folded, indent=3)
                hidden.update(range(start, end))
            for index, frame in enumerate(thread.frames[:depth]):
                if frame.inlines_unread and index not in machinery.pointed_at(crash):
                    texts[index] = frame_text.columns(machinery.without_doubtful_line(frame), self._style)
        # These frames are unlike any other, so that they are never taken for a recursion.
        keys: list[Hashable] = list(texts)
        for at in (*notes, *hidden, fault):
            if at is not None and at < len(keys):
                keys[at] = at
        above = {
            text: "".join(f"{'':{width + 5}}{line}\n" for line in self._inlines[text])
            for text in (self._inlines.keys() & texts if self._inlines else ())
        }

        def line(at: int) -> str:
            if at in hidden:
                return notes.get(at, "")
            start = f"{'=>' if at == fault else '  '} {f'#{at}'.rjust(width)}"
            return f"{notes.get(at, '')}{above.get(texts[at], '')}{start}  {texts[at]}\n"

        for run in fold(keys):
            for start in range(run.start, run.end, _LINES_PER_PIECE):
                yield "".join(map(line, range(start, min(start + _LINES_PER_PIECE, run.end))))
            if run.repeats:
                yield self._note(Role.FAINT, repeat_note(run))
        if left_out := len(thread.frames) - len(texts):
            yield self._note(Role.FAINT, f"... and {left_out:,} more")

    def _text(self, frame: Frame) -> str:
        text = frame_text.columns(frame, self._style)
        if frame.locks or frame.locals:
            lines = frame_text.contents(frame, self._style)
            if self._folds_machinery:
                lines[: len(frame.locks)] = map(self._wrapped, lines[: len(frame.locks)])
            return _CONTENTS_INDENT.join([text, *lines])
        self._frames[id(frame)] = text
        if frame.inlines:
            self._inlines[text] = frame_text.inline_columns(frame, self._style)
        return text

    def _wrapped(self, lock: str) -> str:
        margin = _CONTENTS_INDENT[1:]
        return "".join(self._style.wrapped(margin, lock, len(margin) + len("- ")))[len(margin) : -1]

    def _notes(self, thread: Thread) -> dict[int, str]:
        """Gives what to say above a frame, by its index."""
        notes = dict.fromkeys(thread.gaps, self._note(Role.BAD, "... frames are missing here"))
        if thread.carrier_start is not None:
            carrier = self._note(Role.FAINT, "--- the virtual thread ends here, and its carrier's frames follow")
            notes[thread.carrier_start] = notes.get(thread.carrier_start, "") + carrier
        return notes

    def _note(self, role: str, text: str, indent: int = 9) -> str:
        return f"{'':{indent}}{self._style.paint(role, text)}\n"
