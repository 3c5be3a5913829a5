"""Gathers the lines of a text into dumps. Other output may come before, between and within them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dbgplugin.model.report import Frame
from dbgplugin.readers.threaddump.dump import Claim, Dump, DumpedThread, Form, LockLine
from dbgplugin.readers.threaddump.lines import BLANK, Damaged, Line, Mark, Marked, classified

_ENDS_HERE = "the dump ends here"
_LINES_BEFORE = 5  # a dump's first, in which its time and its process may be named
_OF_A_THREAD = (
    *(Mark.STATE, Mark.SYNCHRONIZERS, Mark.NOTHING, Mark.VM_STATE, Mark.COMPILING),
    *(Mark.CARRYING, Mark.MOUNTED, Mark.ELIDED, Mark.INCOMPLETE),
)
_JVM = re.compile(r"(?:\[.*\] \()?(.*?VM) \(?(\d[^\s():,]*)")
_PRINTED_AT = re.compile(r"(?:(?:^|\n)(\d{1,10}):\n+)?.*(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)\s*\Z")
_FILED_AT = re.compile(r"(?:^|\n)(-?\d{1,10})\n+(\d{4}-[-\d:.T]+Z)\n+(\d\S*)\s*\Z")
_OBJECT = re.compile(r"(?:\(object |\(Object@|synchronizer )0x([0-9a-f]{1,16})")


def dumps_in_text(before: str, text: str) -> list[Dump]:
    """Reads a text from the first line of its first dump. `before` is what the same writer had written last."""
    earlier = before.split("\n")[-2 * _LINES_BEFORE : -1]
    lines = earlier + text.removesuffix("\n").split("\n")
    dumps = _DumpParser(lines).dumps(len(earlier))
    if dumps and not dumps[0].has_start:
        dumps[0].is_headless = _is_rest_of_dump(classified(before.split("\n")))
    if dumps and not text.endswith("\n") and not isinstance(classified(lines[-1:])[0], (Frame, LockLine, Marked)):
        dumps[-1].is_cut = True
    return dumps


def _is_rest_of_dump(lines: Sequence[Line]) -> bool:
    is_exception = any(isinstance(line, Marked) and line.mark in (Mark.EXCEPTION, Mark.MORE) for line in lines)
    return not is_exception and any(isinstance(line, (Frame, LockLine, Damaged)) for line in lines)


class _DumpParser:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._dumps = [Dump()]
        self._seen: set[tuple[int | None, int | None]] = set()
        self._thread: DumpedThread | None = None
        self._carrier: DumpedThread | None = None  # of `_thread`, if that is mounted
        self._strays = 0  # lines like ours that belong to no thread; if a heading follows, they lay within the dump
        self._takes_frames = False
        self._follows_blank = False
        self._in_exception = False  # whether the frames that come are those of someone's exception
        self._in_synchronizers = False
        self._in_cycles = False  # whether the dump has come to its own section on deadlocks

    def dumps(self, start: int) -> list[Dump]:
        frames: list[Frame] | None = None  # where the next frame goes, if nothing else need be done for it
        for at, line in enumerate(classified(self._lines[start:]), start):
            if frames is not None and type(line) is Frame:
                frames.append(line)
                continue
            self._read(line, at)
            is_plain = self._takes_frames and not self._follows_blank and not self._in_exception
            frames = self._thread.frames if self._thread and is_plain else None
        self._end_dump()
        return [dump for dump in self._dumps if dump.threads]

    def _read(self, line: Line, at: int) -> None:
        dump = self._dumps[-1]
        if line is BLANK:
            self._follows_blank = True
        elif isinstance(line, Marked):
            if self._thread and line.mark in _OF_A_THREAD:
                self._of_thread(self._thread, *line)
            else:
                self._marked(*line, at)
        elif isinstance(line, Damaged):
            self._damaged(line.rest, at)
        elif isinstance(line, DumpedThread):
            self._start_thread(line, at)
        elif isinstance(line, Frame):
            self._frame(line)
        elif isinstance(line, LockLine) and self._thread and (line.relation is None or self._in_synchronizers):
            self._thread.synchronizers.append(line)
        elif isinstance(line, LockLine) and self._thread and self._takes_frames:
            self._thread.locks.append((max(len(self._thread.frames) - 1, 0), line))
            self._in_exception = self._follows_blank = False
        elif isinstance(line, LockLine) and not self._in_cycles:
            dump.damaged += 1
        elif self._follows_blank:
            self._takes_frames = False

    def _damaged(self, rest: Line, at: int) -> None:
        dump, thread = self._dumps[-1], self._thread
        if isinstance(rest, DumpedThread):
            if (rest.tid, rest.java_id) not in self._seen:
                self._start_thread(rest, at, is_whole=False)
            self._dumps[-1].damaged += 1
        elif thread and self._takes_frames and not self._in_exception:
            dump.damaged += 1
            if rest is not None:
                self._read(rest, at)
            elif thread.frames:
                thread.gaps.append(len(thread.frames))
        elif not self._in_exception:
            self._strays += 1

    def _frame(self, frame: Frame) -> None:
        if self._in_exception:
            self._in_exception = not _is_outermost(frame)
        elif self._thread and self._takes_frames:
            self._thread.frames.append(frame)
            self._follows_blank = False
        elif self._thread and not _is_finished(self._thread):
            self._dumps[-1].damaged += 1
        else:
            self._strays += 1

    def _marked(self, mark: Mark, values: tuple[str | None, ...], at: int) -> None:
        dump, value = self._dumps[-1], next(filter(None, values), "")
        if mark is Mark.BANNER:
            self._start_dump(_PRINTED_AT.search(self._before(at)), value)
        elif mark is Mark.AGENT:
            self._end_dump()
            self._dumps.append(Dump(has_start=True, pid=int(value) if value else None))
        elif mark is Mark.AGENT_VERSION:
            dump.build = value
        elif mark is Mark.ANNOUNCED:
            dump.announced = int(value)
        elif mark is Mark.HEAP and dump.has_end:
            used, start, end = map(str, values)
            dump.generations[start] = int(used) << 10, int(end, 16) - int(start, 16)
        elif mark is Mark.END:
            self._end_thread()
            dump.has_end = True
        elif mark in (Mark.EXCEPTION, Mark.MORE):
            self._exception(mark is Mark.EXCEPTION)
        elif mark is Mark.CYCLES_END:
            dump.has_open_section = False
        elif mark in (Mark.CYCLE, Mark.CYCLE_STACKS):
            self._end_thread()
            self._in_cycles = dump.has_open_section = True
            dump.cycles.append([])
        elif self._in_cycles:
            _of_cycle(dump.cycles[-1], mark, value)

    def _of_thread(self, thread: DumpedThread, mark: Mark, values: tuple[str | None, ...]) -> None:
        dump, value = self._dumps[-1], next(filter(None, values), "")
        if mark is Mark.STATE and thread.frames:  # of a thread whose heading is lost
            self._end_thread()
            dump.damaged += 1
        elif mark is Mark.STATE:
            thread.state, thread.activity, class_name, hash = values
            if class_name and hash:
                thread.await_lock(class_name, hash)
        elif mark is Mark.SYNCHRONIZERS:
            dump.lists_synchronizers = self._in_synchronizers = True
            self._takes_frames = False
        elif mark is Mark.VM_STATE:
            thread.vm_state = value.replace("java", "Java")
        elif mark is Mark.COMPILING:
            thread.compiling = value.replace("::", ".")
        elif mark is Mark.CARRYING:
            thread.mounted_id, thread.mounted = int(value), f"#{value}"
        elif mark is Mark.MOUNTED and not self._carrier:
            name, java_id = values[0] or f"#{values[1]}", int(values[1] or 0)
            self._carrier, self._thread = thread, DumpedThread(thread.form, name, java_id=java_id)
        elif mark in (Mark.ELIDED, Mark.INCOMPLETE):
            thread.lacks, self._takes_frames = value or "the dump leaves out the rest", False

    def _exception(self, starts: bool) -> None:
        thread = self._thread
        if starts and thread and self._takes_frames and not self._follows_blank and not _is_finished(thread):
            self._dumps[-1].mixed += 1
        self._in_exception = starts

    def _start_dump(self, moment: re.Match[str] | None, banner: str) -> None:
        self._end_dump()
        jvm = _JVM.match(banner)
        dump = Dump(has_start=True, expects_end=" mode" in banner)
        if jvm:
            dump.jvm_name, dump.build = jvm.groups()
        if moment:
            dump.pid, dump.time = int(moment[1]) if moment[1] else None, f"{moment[2]}T{moment[3]}"
        self._dumps.append(dump)

    def _start_thread(self, thread: DumpedThread, at: int, is_whole: bool = True) -> None:
        dump, earlier, key = self._dumps[-1], self._thread, (thread.tid, thread.java_id)
        if earlier and earlier.form is Form.FORCED and earlier.tid == thread.tid and not earlier.frames:
            self._seen.discard((dump.threads.pop().tid, None))  # with --mixed, jhsdb gives the id and then a heading
        self._end_thread()
        is_first = thread.form is Form.FILE and (not dump.threads or not thread.virtual)
        filed = _FILED_AT.search(self._before(at)) if is_first else None
        is_other = bool(dump.threads) and thread.form is not dump.form and not dump.has_start
        if is_whole and (filed or dump.has_end or is_other or (key in self._seen and not dump.expects_end)):
            self._end_dump()
            self._dumps.append(dump := Dump())
        if filed:
            dump.has_start, dump.time, dump.build = True, filed[2], filed[3]
            dump.pid = max(int(filed[1]), 0) or None
        if key != (None, None):
            self._seen.add(key)
        dump.damaged += self._strays if dump.threads else 0
        self._strays = 0
        dump.threads.append(thread)
        self._thread, self._takes_frames = thread, True
        self._follows_blank = self._in_exception = self._in_cycles = self._in_synchronizers = False

    def _end_thread(self) -> None:
        if self._carrier and self._thread:
            self._carrier.mount(self._thread)
        self._thread = self._carrier = None
        self._takes_frames = False

    def _end_dump(self) -> None:
        thread = self._thread
        if thread and self._takes_frames and not self._follows_blank and not _is_finished(thread):
            thread.lacks, self._dumps[-1].is_cut = _ENDS_HERE, True
        self._end_thread()
        self._seen.clear()
        self._in_cycles = False

    def _before(self, at: int) -> str:
        return "\n".join(line.strip()[-200:] for line in self._lines[max(at - 2 * _LINES_BEFORE, 0) : at])


def _of_cycle(cycle: list[Claim], mark: Mark, value: str) -> None:
    if mark is Mark.WAITER:
        cycle.append(Claim(value))
    elif mark is Mark.WANTED and cycle:
        address = _OBJECT.search(value)
        cycle[-1].wanted, cycle[-1].address = value, int(address[1], 16) if address else None
    elif mark is Mark.HOLDER and cycle:
        cycle[-1].owner = value


def _is_finished(thread: DumpedThread) -> bool:
    return bool(thread.frames) and _is_outermost(thread.frames[-1])


def _is_outermost(frame: Frame) -> bool:
    """Whether threads start with this frame."""
    is_a_thread = (frame.class_name or "").endswith(("Thread", "ReferenceHandler", "Continuation"))
    return frame.method == "main" or (is_a_thread and frame.method in ("run", "enter"))
