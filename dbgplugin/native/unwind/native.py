"""Names a native frame and steps to its caller."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from dbgplugin.formats.demangle import is_mangled
from dbgplugin.formats.demangler import DEMANGLER, HOW_TO_CHECK
from dbgplugin.model.errors import UnwindError
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.registers import Registers
from dbgplugin.model.target import Signal
from dbgplugin.native.unwind import signal_frames, thread_start, windows
from dbgplugin.native.unwind.naming import describe
from dbgplugin.native.unwind.rules import Rule, Step, compile_step
from dbgplugin.native.unwind.tables import KINDS, ModuleTables
from dbgplugin.process.module import Module
from dbgplugin.process.process import Process

if TYPE_CHECKING:
    from dbgplugin.native.unwind.windows import WindowsFrames


class NativePoint:
    """All that is the same for each frame at one pc. Naming may open debug files, so it waits until asked for."""

    __slots__ = ("kind", "module", "rule", "site", "step")

    def __init__(self, kind: str, module: Module | None, step: Step, rule: Rule | None = None) -> None:
        self.kind = kind
        self.module = module
        self.step = step
        self.rule = rule
        self.site: Site | None = None


class NativeUnwinder:
    """Names and unwinds native frames. What it has cached goes when a library is loaded or unloaded."""

    table_kinds = KINDS

    def __init__(self, process: Process) -> None:
        self._process = process
        self._modules = process.modules
        self._points: dict[int, NativePoint] = {}
        self._tables: dict[Module, ModuleTables] = {}
        self._windows: WindowsFrames | None = None
        if process.arch.os == "windows":
            self._windows = windows.WindowsFrames(process)

    def site(self, registers: Registers) -> Site:
        point = self._point(registers)
        if point.site is None:
            point.site = describe(point.kind, point.module, registers)
            if self._windows and point.module and point.rule is None and point.site.symbol is None:
                point.site = self._windows.with_leaf_name(point.site, point.module, registers.lookup_pc)
        for text in point.module.warnings if point.module else ():  # they may date from an earlier stop
            self._process.warn(text)
        if DEMANGLER.has_failed and is_mangled(point.site.symbol or ""):
            self._process.warn(f"some C++ or Rust names are left mangled; {HOW_TO_CHECK}")
        return point.site

    def step(self, registers: Registers) -> Registers | None:
        """The caller's registers, or None from a thread's first frame. An UnwindError means that there is no rule."""
        return self._point(registers).step(registers)

    def step_for(self, registers: Registers) -> Step:
        """What `step` does at this pc, for a caller that meets the pc again and again."""
        return self._point(registers).step

    def has_rule(self, registers: Registers) -> bool:
        """Whether an unwind table covers this frame."""
        return self._point(registers).rule is not None

    def function_start(self, registers: Registers) -> int | None:
        """Finds where a frame's function starts, by its unwind table or else by its symbol."""
        if (rule := self._point(registers).rule) and rule.function:
            return rule.function
        module = self._modules.at(registers.lookup_pc)
        symbol = module.symbol_at(registers.lookup_pc) if module else None
        return symbol.start if symbol else None

    def signal_at(self, registers: Registers) -> Signal | None:
        """The signal that a signal frame was made for, if the frame still shows it."""
        if self._windows:
            return self._windows.signal_at(registers) if self._point(registers).kind == Kind.SIGNAL else None
        layout = signal_frames.layout_at(self._process.memory, registers) or self._process.arch.signal_frame
        if layout is None or self._point(registers).kind != Kind.SIGNAL:
            return None
        return signal_frames.signal_at(self._process.memory, layout, registers.sp)

    def _point(self, registers: Registers) -> NativePoint:
        if self._process.modules is not self._modules:
            self._modules = self._process.modules
            self._points.clear()
            self._tables = {module: self._tables[module] for module in self._modules if module in self._tables}
        key = ~registers.pc if registers.interrupted else registers.pc
        point = self._points.get(key)
        if point is None:
            point = self._examine(registers)
            if point.module:  # code elsewhere may be rewritten
                self._points[key] = point
        return point

    def _examine(self, registers: Registers) -> NativePoint:
        memory = self._process.memory
        if layout := signal_frames.layout_at(memory, registers):
            return NativePoint(Kind.SIGNAL, self._modules.at(registers.pc), partial(signal_frames.step, memory, layout))
        module = self._modules.at(registers.lookup_pc)
        if module is None:
            return NativePoint(Kind.NATIVE, None, _failing(UnwindError(f"{registers.pc:#x} is in no library")))
        if self._windows:
            try:
                kind, step, windows_rule = self._windows.examine(module, registers)
            except UnwindError as error:
                return NativePoint(Kind.NATIVE, module, _failing(error))
            return NativePoint(kind, module, step, windows_rule)
        if module not in self._tables:
            self._tables[module] = ModuleTables(module, memory, self.table_kinds)
        try:
            rule = self._tables[module].rule_at(registers.lookup_pc)
        except UnwindError as error:
            pc = registers.pc
            is_first = pc == module.entry if registers.interrupted else thread_start.is_first_frame(self._process, pc)
            return NativePoint(Kind.NATIVE, module, (lambda registers: None) if is_first else _failing(error))
        return NativePoint(
            Kind.SIGNAL if rule.is_signal_frame else Kind.NATIVE, module, compile_step(rule, memory), rule
        )


def _failing(error: UnwindError) -> Step:
    cause, next_step = error.cause, error.next_step

    def step(registers: Registers) -> None:
        raise UnwindError(cause, next_step)

    return step
