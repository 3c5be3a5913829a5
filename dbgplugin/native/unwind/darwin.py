"""Native frames on macOS, where the tables describe only a function's body and may describe nothing."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial

from dbgplugin.arch.darwin_signals import INSTRUCTION_BYTES, translated
from dbgplugin.model.errors import ReadError, UnwindError, attempt
from dbgplugin.model.frames import Kind
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import Signal
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import Decoder, Flow
from dbgplugin.native.analysis.native import NativeAnalysis
from dbgplugin.native.unwind import darwin_signal_frames, frame_pointer
from dbgplugin.native.unwind.compact import compact_unwind
from dbgplugin.native.unwind.native import NativePoint, NativeUnwinder
from dbgplugin.native.unwind.rules import Step
from dbgplugin.process.macho_module import MachOModule

# Where the kernel starts a thread. Each of these names is in one library, and in no other role.
_THREAD_STARTS = {
    "libsystem_pthread.dylib": ("thread_start", "start_wqthread"),
    "dyld": ("start", "_dyld_start"),
    "libdyld.dylib": ("start",),
}
_SETS_FRAME_POINTER = {
    "aarch64": re.compile(rb"\xfd[%b][\0-\x3f]\x91" % re.escape(bytes(range(3, 256, 4)))),  # add x29, sp, #n
    "x86_64": re.compile(rb"\x55\x48\x89\xe5"),  # push %rbp; mov %rsp, %rbp
}
_PROLOGUE_REACH = 1 << 16  # a compiler may put the prologue after a function's quick exits
_LONGEST_BLOCK = 1000


class DarwinUnwinder(NativeUnwinder):
    table_kinds = (compact_unwind,)

    def signal_at(self, registers: Registers) -> Signal | None:
        if self._point(registers).kind != Kind.SIGNAL:
            return None
        memory = self._process.memory
        signal = darwin_signal_frames.signal_at(memory, registers.sp)
        interrupted = darwin_signal_frames.step(memory, registers)
        before = attempt(lambda: memory.read(interrupted.pc - INSTRUCTION_BYTES, INSTRUCTION_BYTES))
        return signal and translated(signal, memory.arch.name, self.site(interrupted).symbol, before)

    def _examine(self, registers: Registers) -> NativePoint:
        module = self._modules.at(registers.lookup_pc)
        if not isinstance(module, MachOModule):
            return super()._examine(registers)
        symbol = module.symbol_at(registers.lookup_pc)
        if symbol.name == "_sigtramp" if symbol else self._is_unnamed_trampoline(module, registers):
            return NativePoint(Kind.SIGNAL, module, partial(darwin_signal_frames.step, self._process.memory))
        if symbol and symbol.name in _THREAD_STARTS.get(module.name, ()):
            return NativePoint(Kind.NATIVE, module, lambda registers: None)
        step = super()._examine(registers).step
        if self._keeps_frame_link(module, registers.lookup_pc):
            step = partial(self._or_by_frame_link, step)
        if registers.interrupted:
            step = partial(self._from_any_instruction, module, step)
        if symbol is None and module.name in _THREAD_STARTS:
            step = partial(self._unless_first, step)
        return NativePoint(Kind.NATIVE, module, step)

    def _is_unnamed_trampoline(self, module: MachOModule, registers: Registers) -> bool:
        """Whether a frame without a name is `_sigtramp`.

        For a core without the system's code, as lldb saves by default. Little else in its library calls out.
        """
        is_possible = module.name == "libsystem_platform.dylib" and not registers.interrupted
        return is_possible and bool(attempt(lambda: darwin_signal_frames.signal_at(self._process.memory, registers.sp)))

    def _keeps_frame_link(self, module: MachOModule, address: int) -> bool:
        """Whether a function builds a frame link.

        The arm64 ABI asks it of every function that calls another, but -fomit-frame-pointer is still obeyed.
        """
        arch, function = self._process.arch, module.function_at(address)
        if function is None:
            return arch.name == "aarch64"
        try:
            code = self._process.memory.read(function.start, min(function.size, _PROLOGUE_REACH))
        except ReadError:
            return False
        pattern = _SETS_FRAME_POINTER[arch.name]
        if arch.link is None:
            return pattern.match(code) is not None
        return any(found.start() % 4 == 0 for found in pattern.finditer(code))

    def _or_by_frame_link(self, by_table: Step, registers: Registers) -> Registers | None:
        with suppress(UnwindError):
            return by_table(registers)
        caller = frame_pointer.step(self._process, registers)
        return Registers(caller.pc, caller.sp, caller.fp, Via.FRAME_CHAIN)

    def _from_any_instruction(self, module: MachOModule, in_body: Step, registers: Registers) -> Registers | None:
        pc, decoder = registers.pc, decoder_for(self._process.arch.name)
        if module.build_id is None and attempt(lambda: self._process.memory.read(pc, 1)) is None:
            raise UnwindError(f"the core leaves out the code of {module.name}")
        function = module.function_at(pc)
        start = pc if module.is_stub(pc) else function.start if function else None
        if decoder and (caller := NativeAnalysis(decoder, self._process.memory).caller_of(registers, start)):
            return caller
        if decoder and function and self._stays_in_function(decoder, pc):
            return in_body(registers)
        raise UnwindError(f"{module.name}+{pc - module.start:#x} may be in a prologue or an epilogue")

    def _stays_in_function(self, decoder: Decoder, pc: int) -> bool:
        """Whether the code at a pc is in its function's body.

        A prologue would have been reached from the function's start, and an epilogue runs straight on to leave.
        """
        for _ in range(_LONGEST_BLOCK):
            instruction = decoder.decode(self._process.memory, pc)
            if instruction.flow is not Flow.NEXT:
                return instruction.flow in (Flow.CALL, Flow.BRANCH)
            pc += instruction.size
        return True

    def _unless_first(self, step: Step, registers: Registers) -> Registers | None:
        """Steps to the caller, unless this is a thread's first frame.

        Without its local name, the system's code that starts a thread is known by the null link that it leaves.
        """
        if not registers.interrupted and registers.fp is not None:
            if registers.fp == 0:
                return None
            link, return_address = self._process.memory.words(registers.fp, 2)
            if link == return_address & self._process.arch.code_pointer_mask == 0:
                return None
        return step(registers)
