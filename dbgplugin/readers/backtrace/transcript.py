"""Sorts the lines of a debugger's output into threads, and notes which signal stopped which."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from dbgplugin.arch.darwin_signals import signal_for_exception
from dbgplugin.arch.signals import signal_name
from dbgplugin.model.records import dataclass, field
from dbgplugin.model.target import SEGV_ACCERR, SEGV_MAPERR, Signal
from dbgplugin.readers.backtrace.frames import FRAME_START, Row, gdb_row, lldb_row

_LONGEST_LINE = 1 << 14
_MOST_ROWS = 30  # of one frame's line, which gdb wraps to its terminal
_GDB_THREAD = re.compile(r"Thread (\d{1,9}) \((?:Thread|LWP|process) .*\):$")
_GDB_CURRENT = re.compile(r"\[(?:Current thread is|Switching to(?: thread)?) (?:(\d{1,9}) \()?(?:Thread|LWP|process)")
_GDB_SIGNAL = re.compile(
    r'(?:Program|Thread (\d{1,9})(?: "(.{0,99})")?) (received|terminated with) signal (SIG\w+|\d{1,2}),'
)
_GDB_SIGINFO = re.compile(r"\bsi_addr = 0x([0-9a-f]{1,16})\b[^0-9a-f]")
_LLDB_THREAD = re.compile(r"(\* )?thread #(\d{1,9})\b")
_LLDB_SIGNAL = re.compile(r"stop reason = (?:signal )?(?:(SIG[A-Z]+)\b|(EXC_.*))")
_LLDB_ADDRESS = re.compile(r"fault address[:=] ?0x([0-9a-f]{1,16})\)")
_LLDB_CODES = {"not mapped": SEGV_MAPERR, "invalid permissions": SEGV_ACCERR, "access protected": SEGV_ACCERR}
_TID = re.compile(r"(?:\bLWP |\btid = )(\d{1,10})[ ,)\]]")
_NAME = re.compile(r"name = '(.{0,200}?)'(?:,|$)|\) \"(.{0,200})\"\):")
_PID = re.compile(r"(?:Attaching to (?:program: .*, )?process|Process|\[Inferior \d+ \(process) (\d{1,10})\b")
_FATAL = ("SIGILL", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV", "SIGSYS", "SIGXCPU")
LINE_START = re.compile(
    r"(\* )?(frame #|thread #|#\d)|Thread \d|\((gdb|lldb)\)|\[|Program |Process |Core |Backtrace |No (locals|symbol)"
)


@dataclass
class Stack:
    number: int | None = None  # the debugger's own, for its thread
    tid: int | None = None
    name: str = ""
    rows: dict[int, Row | None] = field(default_factory=dict)


class Transcript:
    def __init__(self, lines: Iterable[str]) -> None:
        self.stacks: list[Stack] = []
        self.current: Stack | None = None  # the one that took the signal
        self.signal: Signal | None = None
        self.is_over = False  # the signal ended the process, and did not merely stop it in the debugger
        self.pid: int | None = None
        self.output: list[str] = []  # the other lines before the signal
        self._known: dict[tuple[str, int], Stack] = {}
        self._listed: Stack | None = None
        self._rows: dict[str, Row | None] = {}
        for line in _unwrapped(lines):
            if start := FRAME_START.match(line):
                self._add_frame(int(start[2]), line[start.end() :], bool(start[1]))
            else:
                self._add_other(line)

    def _add_frame(self, number: int, text: str, is_lldb: bool) -> None:
        stack = self._listed or self.current
        if stack is None or (number == 0 and len(stack.rows) > 1):
            self.stacks.append(stack := Stack())
        if text not in self._rows:
            self._rows[text] = (lldb_row if is_lldb else gdb_row)(text)
        stack.rows[number], self._listed = self._rows[text] or stack.rows.get(number), stack

    def _add_other(self, line: str) -> None:
        if found := _GDB_THREAD.match(line):
            self._listed = self._stack(line, found[1])
            self._listed.rows.clear()
        elif found := _LLDB_THREAD.match(line):
            self._add_lldb_thread(line, found[2], bool(found[1]))
        elif found := _GDB_CURRENT.match(line):
            self._listed = self._stack(line, found[1])
            self.current = self.current or self._listed
        elif found := _GDB_SIGNAL.match(line):
            name = signal_name(int(found[4])) if found[4].isdecimal() else found[4]  # an old gdb gives the number
            self.is_over = found[3] != "received"
            self.signal = Signal(name) if name in _FATAL or self.is_over else None
            if not self.is_over:  # what was listed at an earlier stop is over
                self.stacks, self._known = [], {}
            self.current = self._listed = None
        elif (found := _GDB_SIGINFO.search(f"{line} ")) and self.signal and self.signal.name in ("SIGSEGV", "SIGBUS"):
            self.signal = self.signal._replace(address=int(found[1], 16))
        elif found := _PID.match(line):
            self.pid = int(found[1])
        elif line.startswith("Core file "):
            self.is_over = True
        elif not self.signal and not self.stacks and not line.startswith("["):
            self.output.append(line)

    def _add_lldb_thread(self, line: str, number: str, is_selected: bool) -> None:
        self._listed = stack = self._stack(line, number)
        stack.rows.clear()
        found = _LLDB_SIGNAL.search(line)
        if found is None or (self.signal and not is_selected):
            return
        address = _LLDB_ADDRESS.search(line)
        code = next((code for words, code in _LLDB_CODES.items() if words in line and found[1] == "SIGSEGV"), None)
        signal = Signal(found[1], code, address and int(address[1], 16)) if found[1] else signal_for_exception(found[2])
        if signal and signal.name in _FATAL:
            self.signal, self.current = signal, stack

    def _stack(self, line: str, number: str | None) -> Stack:
        tid, name = _TID.search(line), _NAME.search(line)
        keys = [(what, int(value)) for what, value in (("number", number), ("tid", tid and tid[1])) if value]
        stack = next((self._known[key] for key in keys if key in self._known), None)
        if stack is None:
            self.stacks.append(stack := Stack())
        self._known.update(dict.fromkeys(keys, stack))
        stack.number = int(number) if number else stack.number
        stack.tid = int(tid[1]) if tid else stack.tid
        stack.name = (name[1] or name[2] or "") if name else stack.name
        return stack


def _unwrapped(lines: Iterable[str]) -> Iterator[str]:
    """Joins a frame's line that gdb has broken at its terminal's edge. The rest is indented by four."""
    rows: list[str] = []
    indent = 0
    for line in lines:
        text = " ".join(line[:_LONGEST_LINE].split())
        if rows and not text.strip("`"):  # Markdown takes the indented rest for a block of code
            continue
        is_open = bool(rows) and rows[-1].endswith((",", "("))
        is_rest = (is_open or len(line) - len(line.lstrip()) == indent + 4) and not LINE_START.match(text)
        if rows and len(rows) < _MOST_ROWS and (is_rest or re.match(r"(at \S+:\d+|from /\S+)$", text)):
            rows.append(text)
            continue
        yield from [" ".join(rows)] if rows else ()
        rows, indent = [text] if text.startswith("#") else [], len(line) - len(line.lstrip())
        yield from () if rows else [text]
    yield from [" ".join(rows)] if rows else ()
