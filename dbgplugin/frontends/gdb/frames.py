"""Java frames in gdb's own stack: the unwinder's answers, and the frame filter's names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import gdb
from gdb.FrameDecorator import FrameDecorator

from dbgplugin.frontends.gdb.hooks import FAILURES, writable
from dbgplugin.frontends.gdb.sessions import GdbSessions
from dbgplugin.model.errors import JstackWalkError, UnwindError
from dbgplugin.model.frames import Kind, Site, StackFrame
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Via
from dbgplugin.model.stack import Stack
from dbgplugin.native.unwind.tables import ModuleTables
from dbgplugin.process.module import Module
from dbgplugin.process.process import Process
from dbgplugin.render.escape import printable
from dbgplugin.render.text import backtrace, frame_text
from dbgplugin.render.text.style import Style
from dbgplugin.targets.gdb.target import read_registers

FrameId = tuple[int, int]  # pc and sp
_CALL_SEQUENCE = 1024  # bytes of code from setting the anchor to calling out
_CLEAN_ENDS = (gdb.FRAME_UNWIND_NO_REASON, gdb.FRAME_UNWIND_OUTERMOST)


class _FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class _Span(NamedTuple):
    """Those of our frames that are one frame to gdb: a machine frame, what is inlined in it, and frozen frames."""

    start: int
    end: int


class _Walk:
    def __init__(self, process: Process, stack: Stack, path_of: Callable[[Site], str | None]) -> None:
        self.process = process
        self.path_of = path_of
        self.stack = stack
        self.reached = 0  # gdb has met none of the frames from this one on
        self.spans: dict[FrameId, _Span] = {}
        frames, start = stack.frames, 0
        for end in range(1, len(frames) + 1):
            if end < len(frames) and (frames[end - 1].site.kind == Kind.INLINED or frames[end].via == Via.CONTINUATION):
                continue
            registers = frames[start].registers
            self.spans.setdefault((registers.pc, registers.sp), _Span(start, end))
            start = end

    def caller(self, span: _Span) -> StackFrame | None:
        """Gives the caller only if it is certain, because `finish` plants a breakpoint at its pc."""
        if span.end == len(self.stack.frames) or span.end in self.stack.gaps:
            return None
        caller = self.stack.frames[span.end]
        return None if caller.is_guess and caller.via != Via.BAD_CALL else caller

    def is_signal(self, span: _Span) -> bool:
        return self.stack.frames[span.start].site.kind == Kind.SIGNAL

    def span_at(self, pc: int, sp: int) -> _Span | None:
        span = self.spans.get((pc, sp)) or self._anchored_at(pc, sp)
        if span:
            self.reached = max(self.reached, span.end)
        return span

    def _anchored_at(self, pc: int, sp: int) -> _Span | None:
        """Finds a frame that the JVM's anchor names by a slightly earlier pc, or a slightly higher sp."""
        for (our_pc, our_sp), span in self.spans.items():
            if our_sp >= sp:
                anchored = self.stack.frames[span.start].via == Via.ANCHOR
                return (
                    span if anchored and (our_pc == pc or (our_sp == sp and 0 < pc - our_pc < _CALL_SEQUENCE)) else None
                )
        return None


class JavaFrames:
    def __init__(self, debugger: GdbSessions) -> None:
        self._debugger = debugger
        self._walk: _Walk | None = None
        self._thread: gdb.InferiorThread | None = None
        self._last_level = -1
        self._announced: object = None
        self._tabled: dict[int, bool] = {}  # by pc, while the same files are loaded
        self._tables: dict[Module, ModuleTables] = {}

    def forget(self, files_changed: bool = False) -> None:
        self._walk = None
        if files_changed:
            self._tabled.clear()
            self._tables.clear()

    def unwind(self, pending: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        """Unwinds a frame for gdb, which asks from the innermost outwards, afresh if the stack may have changed."""
        try:
            pc, sp = _frame_id(pending)
            level, thread = pending.level(), gdb.selected_thread()
            if level == 0 or level <= self._last_level or thread != self._thread:
                self._walk = None
            self._thread, self._last_level = thread, level
            has_file = self._gdb_has_file(pc)
            if has_file and self._has_table(pc):
                return None
            if self._walk is None:
                self._walk = self._walk_from(gdb.newest_frame() if level else pending)
            span = self._walk.span_at(pc, sp)
            if span is None or (has_file and (self._walk.caller(span) is None or self._walk.is_signal(span))):
                return None  # gdb's guess is as good as ours, and only gdb can mark a frame as a signal's
            return _unwind_info(pending, self._walk, span)
        except FAILURES:
            return None  # gdb goes on unaided, and `jstack-walk` says what is wrong

    def decorate(self, frames: Iterable[FrameDecorator]) -> Iterator[FrameDecorator]:
        frame = None
        for decorator in frames:
            previous, frame = frame, decorator.inferior_frame()
            found = self._ours(frame)
            if found and frame == previous:
                continue  # another filter has listed what is inlined here, as we did
            if found and not self._gdb_has_file(frame.pc()):
                # Where gdb must stop, the frames that the walk found further on are still shown.
                walk, span = found
                end = span.end if walk.caller(span) else len(walk.stack.frames)
                yield _Walked(decorator, walk, span.start, _listed(decorator, walk, span.start + 1, end))
            else:
                name = writable(frame_text.name(found[0].stack.frames[found[1].start].site)) if found else frame.name()
                yield _Native(decorator, name, self._beyond_reach(decorator))

    def _beyond_reach(self, decorator: FrameDecorator) -> list[_Walked]:
        """Lists the frames that gdb never met, if it has lost its way in native code and this is its last."""
        last = decorator.inferior_frame()
        if last.older() is not None:
            return []
        if last.unwind_stop_reason() not in _CLEAN_ENDS:
            with suppress(*FAILURES):
                self._current_walk()
        walk = self._walk
        if walk is None or self._thread != gdb.selected_thread():
            return []
        frames = walk.stack.frames
        java = next((at for at in range(walk.reached, len(frames)) if frames[at].is_java), None)
        if java is None:
            return []
        with suppress(gdb.error):
            if span := walk.spans.get(_frame_id(last)):
                return _listed(decorator, walk, span.end, len(frames))
        after_gap = _Walked(decorator, walk, java, after_gap=True)
        return [after_gap, *_listed(decorator, walk, java + 1, len(frames))]

    def announce_selected(self) -> None:
        """Names the Java frame that `up`, `frame` or `finish` has reached, since they print without filters."""
        with suppress(gdb.error):  # no process, or a running one
            frame = gdb.selected_frame()
            place = gdb.selected_thread(), _frame_id(frame)
            if place != self._announced and not gdb.solib_name(frame.pc()) and (found := self._ours(frame)):
                walk, span = found
                for ours in walk.stack.frames[span.start : span.end]:
                    line = f"    {frame_text.kind(ours.site)}: {frame_text.describe(ours.record(), Style())}\n"
                    gdb.write(writable(line))
            self._announced = place

    def index_of(self, frame: gdb.Frame) -> int | None:
        """Gives the index of the innermost of our frames that this one stands for, if gdb has no name for it."""
        found = self._ours(frame)
        return found[1].start if found else None

    def _ours(self, frame: gdb.Frame) -> tuple[_Walk, _Span] | None:
        """Gives what we know of a frame that gdb cannot name."""
        with suppress(*FAILURES):
            if frame.type() == gdb.NORMAL_FRAME and frame.name() is None:
                walk = self._current_walk()
                if span := walk.span_at(*_frame_id(frame)):
                    return walk, span
        return None

    def _current_walk(self) -> _Walk:
        if self._walk is None or self._thread != gdb.selected_thread():
            self._walk, self._thread = self._walk_from(gdb.newest_frame()), gdb.selected_thread()
        return self._walk

    def _walk_from(self, innermost: gdb.Frame | gdb.PendingFrame) -> _Walk:
        session = self._debugger.session()
        arch = session.process.arch
        values = read_registers(arch, innermost)
        if arch.pc not in values or arch.sp not in values:
            raise JstackWalkError("gdb cannot read the thread's registers")
        path_of = partial(self._debugger.source_path.full_path, session.jvm, unpack=_serves_an_ide())
        return _Walk(session.process, session.stack(self._debugger.selected_tid(), values), cache(path_of))

    def _gdb_has_file(self, pc: int) -> bool:
        space = gdb.selected_inferior().progspace
        if gdb.solib_name(pc):
            return True
        if hasattr(space, "objfile_for_address"):  # from gdb 14
            return space.objfile_for_address(pc) is not None
        module = self._process().modules.at(pc)
        return module is not None and module.name in (
            "[vdso]",
            os.path.basename(os.path.realpath(space.filename or "")),
        )

    def _has_table(self, pc: int) -> bool:
        """Tells whether an unwind table covers a pc. Without one, gdb takes any word for a return address."""
        if pc not in self._tabled:
            process = self._process()
            module = process.modules.at(pc)
            if module is None:
                return True
            tables = self._tables.setdefault(module, ModuleTables(module, process.memory))
            self._tabled[pc] = any(_covers(tables, address) for address in (pc - 1, pc))
        return self._tabled[pc]

    def _process(self) -> Process:
        return self._walk.process if self._walk else self._debugger.session().process


@cache
def _serves_an_ide() -> bool:
    """Tells from gdb's command line whether it serves an IDE, which it does not tell a script."""
    with suppress(OSError), open("/proc/self/cmdline", "rb") as words:
        return bool(re.search(rb"\0--?i(nterp\w*)?[=\0](mi|dap)", words.read()))
    return False


def _covers(tables: ModuleTables, address: int) -> bool:
    try:
        tables.rule_at(address)
    except UnwindError:
        return False
    return True


def _listed(base: FrameDecorator, walk: _Walk, start: int, end: int) -> list[_Walked]:
    return [_Walked(base, walk, at) for at in range(start, end)]


def _frame_id(frame: gdb.Frame | gdb.PendingFrame) -> FrameId:
    return int(frame.read_register("pc")), int(frame.read_register("sp"))


def _unwind_info(pending: gdb.PendingFrame, walk: _Walk, span: _Span) -> gdb.UnwindInfo:
    arch, caller, frame = walk.process.arch, walk.caller(span), walk.stack.frames[span.start]
    pointer = pending.read_register("sp").type

    def typed(value: int) -> gdb.Value:
        return gdb.Value(value).cast(pointer)

    # A frame keeps its identity while it runs: its own sp and pc move, but its caller's sp does not.
    top = max(caller.registers.sp if caller else 0, frame.registers.sp)
    # The last frame may share that sp with its callee, and a signal frame with a leaf that it interrupted.
    tag = 1 if caller is None else 2 if walk.is_signal(span) else 0
    info = pending.create_unwind_info(_FrameId(typed(top), typed(tag)))
    if caller:
        saved = {number: caller.registers.value(arch, number) for number in arch.register_names}
    else:  # An unwinder cannot call a frame the last, but gdb stops at one that is its own caller.
        saved = dict(zip((arch.pc, arch.sp), _frame_id(pending)))
    if sets := arch.instruction_sets:  # gdb's own unwinders for ARM ask every frame for these
        resumed = (caller or frame).registers
        saved[sets.status] = sets.flag * resumed.mode
        if arch.link and saved.get(arch.link) is None:
            saved[arch.link] = resumed.code_pointer
    for number, value in saved.items():
        if value is not None:
            info.add_saved_register(arch.register_names[number], typed(value))
    # gdb asks each frame for these, to clear the signatures of return addresses.
    for name in ("pauth_dmask", "pauth_cmask") if arch.name == "aarch64" else ():
        with suppress(gdb.error, ValueError):
            info.add_saved_register(name, pending.read_register(name))
    return info


class _Decorator(FrameDecorator):
    """A frame with others `within` at its level. gdb indents them, and MI lists them as its children."""

    def __init__(self, base: FrameDecorator, within: Sequence[_Walked]) -> None:
        super().__init__(base)
        self._within = within

    def elided(self) -> Any:
        return iter(self._within) if self._within else super().elided()


class _Unreadable:
    def __init__(self, name: str, error: gdb.MemoryError) -> None:
        self._name, self._error = name, error

    def symbol(self) -> str:
        return self._name

    def value(self) -> str:
        return f"<error reading variable: {self._error}>"


class _Native(_Decorator):
    """A native frame with its own name. With a filter on, gdb would name the function at its return address."""

    def __init__(self, base: FrameDecorator, name: str | None, within: Sequence[_Walked]) -> None:
        super().__init__(base, within)
        self._name = name

    def function(self) -> Any:
        function = super().function()
        return function if isinstance(function, str) and function != "???" else self._name or "??"

    def frame_args(self) -> Any:
        return self._readable(super().frame_args())

    def frame_locals(self) -> Any:
        return self._readable(super().frame_locals())

    def _readable(self, variables: Iterable[Any] | None) -> Any:
        """Replaces the variables that cannot be read. With a filter on, gdb would end the backtrace at one."""
        return variables and [self._checked(variable) for variable in variables]

    def _checked(self, variable: Any) -> Any:
        symbol = variable.symbol()
        try:
            if variable.value() is None and isinstance(symbol, gdb.Symbol):
                self.inferior_frame().read_var(symbol).fetch_lazy()
        except gdb.MemoryError as error:
            return _Unreadable(symbol.name, error)
        except (gdb.error, ValueError):
            pass
        return variable


class _Walked(_Decorator):
    def __init__(
        self, base: FrameDecorator, walk: _Walk, index: int, within: Sequence[_Walked] = (), after_gap: bool = False
    ) -> None:
        super().__init__(base, within)
        self._walk, self._index, self._after_gap = walk, index, after_gap
        self._frame = walk.stack.frames[index]

    def function(self) -> str:
        return writable(backtrace.label(self._walk.stack, self._index, self._after_gap))

    def address(self) -> int:
        return self._frame.site.pc

    def filename(self) -> str | None:
        site = self._frame.site
        file = site.module if site.line is None else self._walk.path_of(site) or site.file
        return file and writable(printable(file))

    def line(self) -> int | None:
        return self._frame.site.line

    def frame_args(self) -> Any:
        return None

    def frame_locals(self) -> Any:
        return None
