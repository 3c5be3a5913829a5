"""Java frames as frames of lldb's, from version 22. Its interface for providers of them is fragile."""

from __future__ import annotations

import json
import os
import tempfile
import uuid
from collections import Counter
from functools import cache, partial
from itertools import islice

import lldb

from dbgplugin.frontends.lldb.backtrace import MAX_FRAMES, aligned, unaided_frames
from dbgplugin.frontends.lldb.sessions import LldbSessions, registers_of
from dbgplugin.model.comparison import DebuggerFrame, Outcome
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.records import dataclass
from dbgplugin.render.text import backtrace
from dbgplugin.targets.lldb.target import target_of

# lldb holds bare pointers to symbols, so they are kept for good, and used again. By name and occurrence in a stack.
_symbols: dict[tuple[str, int], tuple[lldb.SBModule, lldb.SBSymbol]] = {}


@dataclass
class ScriptedFrame:
    """What lldb asks of a frame that a provider makes. Registers crash it, so this has none."""

    level: int
    name: str
    pc: int
    artificial: bool  # stepping passes over it
    context: lldb.SBSymbolContext | None = None  # without one, lldb looks the pc up

    def get_id(self) -> int:
        return self.level

    def get_pc(self) -> int:
        return self.pc

    def get_function_name(self) -> str:
        return self.name

    def get_symbol_context(self) -> lldb.SBSymbolContext | None:
        return self.context

    def is_artificial(self) -> bool:
        return self.artificial

    def is_hidden(self) -> bool:
        return False

    def get_variables(self, *_: object) -> lldb.SBValueList:
        """Gives one invalid value: lldb crashes at any expression in a frame whose list is missing or empty."""
        variables = lldb.SBValueList()
        variables.Append(lldb.SBValue())
        return variables

    def get_register_info(self, *_: object) -> None:
        return None

    get_display_function_name = get_function_name
    is_inlined = is_hidden
    get_register_context = get_value_for_variable_expression = get_register_info


class ProvidedFrames:
    """Provides the frames of one thread at one stop.

    lldb aborts if its provider asks the thread for a frame, or touches one that it has handed back. So each of
    lldb's frames is read before that, and the walk gets its registers from here.
    """

    def __init__(self, plugin: LldbSessions, frames: lldb.SBFrameList) -> None:
        self._plugin = plugin
        self._frames = frames
        self._thread = frames.GetThread()
        self._registers = registers_of(target_of(self._thread.GetProcess()).arch, frames.GetFrameAtIndex(0))
        self._unread = unaided_frames(frames.GetFrameAtIndex)
        self._theirs: list[DebuggerFrame] = []
        self._provided: list[int | ScriptedFrame] = []
        self._is_whole = False
        self.ours: dict[int, int] = {}  # indexes of the walk's frames, by level

    def unaided(self, limit: int) -> list[DebuggerFrame]:
        self._theirs += islice(self._unread, max(0, limit - len(self._theirs)))
        return self._theirs[:limit]

    def at(self, level: int) -> int | ScriptedFrame | None:
        """Gives the frame at a level. lldb's own pass while they are in libraries, so most steps take no walk."""
        while level >= len(self._provided) and not self._is_whole:
            passed = len(self._provided)
            if passed == len(self._theirs):
                self._theirs += islice(self._unread, 1)
            if passed < len(self._theirs) and (not passed or self._is_in_library(passed)):
                self._provided.append(passed)
                continue
            self._is_whole = True
            theirs = self.unaided(MAX_FRAMES)
            try:
                self._add_walk(theirs)
            except (JstackWalkError, OSError):  # `jwalk` says what is wrong
                self._provided[passed:], self.ours = range(passed, len(theirs)), {}
        return self._provided[level] if level < len(self._provided) else None

    def _is_in_library(self, index: int) -> bool:
        """Tells whether a frame is in a library, as all before it are. From Java code, lldb may skip to one."""
        return self._theirs[0].name is not None and bool(self._frames.GetFrameAtIndex(index).GetModule().IsValid())

    def _add_walk(self, theirs: list[DebuggerFrame]) -> None:
        session, provided = self._plugin.session_of(self._thread.GetProcess()), self._provided
        stack, rows = aligned(session, self._thread.GetThreadID(), self._registers, theirs)
        frames, passed = stack.frames, len(provided)
        # The innermost frame stays lldb's, for its registers. If that is Java code, its methods follow it.
        top = frames[0].registers if frames and frames[0].site.module is None else None
        shared = [at for at, row in enumerate(rows) if row.ours is not None and row.theirs in range(passed)]
        for outcome, ours, at, _ in rows[shared[-1] + 1 if shared and not top else 0 :]:
            if ours is not None and (at is None or frames[ours].site.module is None):
                self.ours[len(provided)] = ours
                name = backtrace.label(stack, ours)
                provided.append(ScriptedFrame(len(provided), name, frames[ours].site.pc, frames[ours].registers is top))
            elif at is not None and at >= passed and outcome is not Outcome.INVENTED:
                provided.append(at)
        generated = [
            (frame, site)
            for frame in provided
            if isinstance(frame, ScriptedFrame) and (site := frames[self.ours[frame.level]].site).module is None
        ]
        target = self._thread.GetProcess().GetTarget()
        symbols = _symbols_named([frame.name for frame, _ in generated], target)
        path_of = cache(partial(self._plugin.source_path.full_path, session.jvm, unpack=True))
        for (frame, site), (module, symbol) in zip(generated, symbols):
            frame.context = lldb.SBSymbolContext()
            frame.context.SetModule(module)
            frame.context.SetSymbol(symbol)
            if site.file and site.line:
                entry = lldb.SBLineEntry()
                entry.SetFileSpec(lldb.SBFileSpec(path_of(site) or site.file, False))
                entry.SetLine(site.line)
                frame.context.SetLineEntry(entry)


def _symbols_named(names: list[str], target: lldb.SBTarget) -> list[tuple[lldb.SBModule, lldb.SBSymbol]]:
    """Gives each frame a symbol of its own, in a module that no target has.

    lldb tells provided frames apart only by their symbols, and keeps a frame's line only if it has a module.
    """
    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        keys.append((name, seen[name]))
        seen[name] += 1
    if new := [key for key in keys if key not in _symbols]:
        symbols = [{"name": name, "type": "code", "value": number} for number, (name, _) in enumerate(new)]
        with tempfile.TemporaryDirectory() as folder:
            path, spec = os.path.join(folder, "Java"), lldb.SBModuleSpec()
            with open(path, "w") as file:
                json.dump({"triple": target.GetTriple(), "uuid": str(uuid.uuid4()), "symbols": symbols}, file)
            spec.SetFileSpec(lldb.SBFileSpec(path, False))
            module = lldb.SBModule(spec)
            if module.GetNumSymbols() != len(new):
                raise JstackWalkError("lldb cannot read a module of symbols")
        _symbols.update((key, (module, module.GetSymbolAtIndex(at))) for at, key in enumerate(new))
    return [_symbols[key] for key in keys]
