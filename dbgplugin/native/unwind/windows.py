"""Native frames on Windows: by a DLL's unwind data, and where that says nothing or too little."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from dbgplugin.arch.windows import CONTEXT_SIZE, EXCEPTION_RECORD, parse_context, parse_exception
from dbgplugin.formats.demangle import demangle
from dbgplugin.model.errors import ReadError, TargetError, UnwindError, attempt
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import Signal
from dbgplugin.native.analysis.decoders import x86_64
from dbgplugin.native.analysis.instruction import Flow
from dbgplugin.native.analysis.native import exits
from dbgplugin.native.analysis.paths import Explorer, Path, follows_call
from dbgplugin.native.unwind import pdata
from dbgplugin.native.unwind.rules import Rule, Step, compile_step
from dbgplugin.process.module import Module
from dbgplugin.process.pe_module import PeModule
from dbgplugin.process.process import Process

# In ntdll.dll. The kernel starts a thread at the second, which has DLLs initialise it and then becomes the first.
_THREAD_STARTS = ("RtlUserThreadStart", "LdrInitializeThunk")
_DISPATCHER = "KiUserExceptionDispatcher"
_RECORD_ABOVE_CONTEXT = 0x4F0
_LONGEST_LEAF = 4096
_FUNCTION_ALIGNMENT = 16


class WindowsFrames:
    """The part of NativeUnwinder that is for DLLs."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._memory = process.memory

    def examine(self, module: Module, registers: Registers) -> tuple[str, Step, Rule | None]:
        """Finds the kind of the frames at a pc, their step and its rule. An UnwindError says why there is none."""
        assert isinstance(module, PeModule)
        place = f"{module.name}+{registers.lookup_pc - module.start:#x}"
        try:
            functions = module.functions
            rule = pdata.rule_at(functions, module.read, registers.pc - module.start, not registers.interrupted)
        except TargetError as error:
            raise UnwindError(f"the unwind tables for {place} cannot be used: {error.cause}", error.next_step) from None
        if rule is None:
            uncovered = f"no unwind table covers {place}"
            if not registers.interrupted or not functions.count:
                raise UnwindError(uncovered)
            return Kind.NATIVE, partial(self._from_leaf, compile_step(pdata.leaf_rule(), self._memory), uncovered), None
        rule = rule._replace(function=module.start + (rule.function or 0))
        if module.is_named("ntdll.dll"):
            if rule.function in (attempt(partial(module.address_of, name)) for name in _THREAD_STARTS):
                return Kind.NATIVE, lambda registers: None, rule
            if rule.function == attempt(lambda: module.address_of(_DISPATCHER)):
                return Kind.SIGNAL, self._through_context, rule
        step = compile_step(rule, self._memory)
        return Kind.NATIVE, partial(_from_machine_frame, step) if rule.is_signal_frame else step, rule

    def signal_at(self, registers: Registers) -> Signal | None:
        """Reads the exception that the dispatcher at this frame was called for."""
        with suppress(ReadError):
            return parse_exception(self._memory.read(registers.sp + _RECORD_ABOVE_CONTEXT, EXCEPTION_RECORD.size))
        return None

    def _through_context(self, registers: Registers) -> Registers:
        """Steps to the code that an exception interrupted. The dispatcher's unwind data would give fewer registers."""
        values = parse_context(self._memory.read(registers.sp, CONTEXT_SIZE))
        if not values:
            raise UnwindError(f"the exception's context at {registers.sp:#x} is damaged")
        return Registers.of_interrupted(self._memory.arch, values, Via.SIGNAL)

    def _from_leaf(self, step: Step, uncovered: str, registers: Registers) -> Registers | None:
        """Steps from a function that has no entry, unless it is assembly that moves sp against the rules."""
        paths = exits(Explorer(x86_64, Path.of(self._memory, x86_64, registers)))
        path = next((path for path, last in paths if last.flow is Flow.RETURN), None)
        if path and path.sp != registers.sp + 8:
            raise UnwindError(uncovered)
        caller = step(registers)
        assert caller
        is_readable = attempt(lambda: self._memory.read(caller.pc - 1, 1)) is not None
        if not (follows_call(x86_64, self._memory, caller.pc) if is_readable else path or self._is_code(caller.pc)):
            raise UnwindError(uncovered)
        return caller

    def _is_code(self, address: int) -> bool:
        mapping = self._process.mapping_at(address)
        return bool(mapping and mapping.executable) or self._process.modules.at(address) is not None

    def with_leaf_name(self, site: Site, module: Module, address: int) -> Site:
        """Names a function that has no entry, and so no known size, if an export's own branches lead to the address."""
        symbol = module.leaf_before(address) if isinstance(module, PeModule) else None
        if symbol is None or not attempt(lambda: self._reaches(symbol.start, address)):
            return site
        return replace(site, symbol=demangle(symbol.name), symbol_offset=site.pc - symbol.start)

    def _reaches(self, start: int, address: int) -> bool:
        waiting, seen = [start], set()
        while waiting:
            pc = waiting.pop()
            if pc in seen or not start <= pc < start + _LONGEST_LEAF:
                continue
            seen.add(pc)
            size, _, flow, target, _ = x86_64.decode(self._memory, pc)
            if pc <= address < pc + size:
                return True
            if flow in (Flow.NEXT, Flow.BRANCH, Flow.CALL):
                waiting.append(pc + size)
            # A tail call is left to the linker, so it is never a short jump, and it lands where functions start.
            if target and (size == 2 or (flow is Flow.BRANCH and target % _FUNCTION_ALIGNMENT)):
                waiting.append(target)
        return False


def _from_machine_frame(step: Step, registers: Registers) -> Registers | None:
    """Steps to the code that the kernel stopped for a callback, which is no signal."""
    caller = step(registers)
    return caller and Registers(caller.pc, caller.sp, caller.fp, Via.PDATA, caller.others, interrupted=True)
