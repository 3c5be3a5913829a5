"""One step from a native frame: by its unwind table, else by its instructions, else by a marked guess."""

from __future__ import annotations

from dbgplugin.model.descriptor import BackChain
from dbgplugin.model.errors import TargetError, UnknownRegisterError, UnwindError
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.options import Mode
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.native.analysis import missing_registers, native, paths
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.unwind import darwin, frame_pointer, signal_frames, thread_start
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process
from dbgplugin.walk.state import WalkState

_C_MAIN_STARTER = "__libc_start_main"


class UnknownCodeError(TargetError):
    reason = StopReason.UNKNOWN_CODE


class NativeStep:
    """Steps from native frames, for as long as the process lives."""

    def __init__(self, process: Process) -> None:
        self._process = process
        if process.arch.os == "darwin":
            self.unwinder: NativeUnwinder = darwin.DarwinUnwinder(process)
        else:
            self.unwinder = NativeUnwinder(process)

    def step(self, registers: Registers, state: WalkState) -> Registers | None:
        """Finds a native frame's caller; None at the thread's first frame."""
        # A signal trampoline may be the first byte of its mapping, or in one that a debugger's stub does not list.
        is_code = self.is_code(registers.lookup_pc) or self.is_code(registers.pc)
        if not is_code and not signal_frames.layout_at(self._process.memory, registers):
            if not registers.interrupted:
                raise UnknownCodeError(f"the return address {registers.pc:#x} is not in any code")
            state.add((Site(Kind.NATIVE, registers.pc),), registers)
            return self._after_bad_call(registers)
        site = self.unwinder.site(registers)
        state.add((site,), registers)
        if site.symbol == _C_MAIN_STARTER and self._ends_the_back_chain(registers):
            return None
        if state.mode == Mode.FRAME_POINTERS and site.kind != Kind.SIGNAL:
            return self._by_frame_pointer_alone(registers, state)
        try:
            return self.unwinder.step(registers)
        except UnwindError as error:
            if thread_start.is_just_cloned(self._process, registers):
                return None
            if state.mode == Mode.UNWIND_TABLES:
                raise
            if isinstance(error, UnknownRegisterError):
                if completed := self._with_register(error.number, registers, state):
                    return self.unwinder.step(completed)
                return self._by_instructions(registers) or self._guess(registers, state, error)
            if caller := self._by_instructions(registers):
                return caller
            if completed := self._with_register(self._process.arch.fp, registers, state):
                return self._by_instructions(completed) or self._guess(completed, state, error)
            return self._guess(registers, state, error)

    def is_code(self, address: int) -> bool:
        mapping = self._process.mapping_at(address)
        if mapping and mapping.executable is not None:
            return mapping.executable
        return self._process.modules.at(address) is not None

    def _ends_the_back_chain(self, registers: Registers) -> bool:
        """Whether only the empty frame is left that a program's entry code makes, to which nothing returns."""
        link = self._process.arch.frame_link
        if not isinstance(link, BackChain) or not link.is_required or registers.interrupted:
            return False
        word = self._process.memory.word
        return word(word(registers.sp)) == 0

    def _after_bad_call(self, registers: Registers) -> Registers:
        """Finds the caller after a call through a bad pointer, whose return address is still where it was put."""
        memory = self._process.memory
        decoder = decoder_for(memory.arch.name)
        path = paths.Path(memory, registers.pc, dict(registers.others))
        caller = path.tail_called(Via.BAD_CALL)
        if caller is None or (decoder and not paths.follows_call(decoder, memory, caller.code_pointer)):
            raise UnknownCodeError(f"the pc {registers.pc:#x} is not in any code, and no call led there")
        return caller

    def _with_register(self, number: int, registers: Registers, state: WalkState) -> Registers | None:
        """Works out a register that the thread came without, as one does that was not stopped."""
        process, frames = self._process, state.frames
        came_whole = frames[0].via != Via.REGISTERS or process.arch.callee_saved <= frames[0].registers.others.keys()
        if came_whole or any(frame.registers.value(process.arch, number) is not None for frame in frames):
            return None
        if (decoder := decoder_for(process.arch.name)) is None:
            return None
        finder = missing_registers.MissingRegisters
        missing = process.memory.now.keep(finder, lambda: finder(process, self.unwinder, decoder))
        value = missing.value_of(number, registers, state.anchor)
        if value is None:
            return None
        for frame in frames:  # no callee has saved it, so none has changed it
            frame.registers = frame.registers.having(process.arch, number, value)
        return registers.having(process.arch, number, value)

    def _by_instructions(self, registers: Registers) -> Registers | None:
        process = self._process
        decoder, module = decoder_for(process.arch.name), process.modules.at(registers.lookup_pc)
        if decoder is None:
            return None
        analysis = process.memory.now.keep(native, lambda: native.NativeAnalysis(decoder, process.memory))
        symbol = module.symbol_at(registers.lookup_pc) if module else None
        # The cold part of a function is entered with the frame already built.
        start = symbol.start if symbol and ".cold" not in symbol.name else None
        caller = analysis.caller_of(registers, start)
        if caller and module is None and caller.pc == registers.pc:
            return None  # the code of a JVM that cannot be read: it sets its own return address, which has no end
        return caller or thread_start.step(process, registers, analysis.follows_call)

    def _guess(self, registers: Registers, state: WalkState, no_rule: UnwindError) -> Registers:
        try:
            caller = frame_pointer.step(self._process, registers)
        except TargetError:
            raise no_rule from None
        if caller.via in Via.GUESSES:
            state.stopped(Stop(StopReason.UNVERIFIED_GUESS, f"{no_rule.cause}, so frames may be missing below it"))
        return caller

    def _by_frame_pointer_alone(self, registers: Registers, state: WalkState) -> Registers | None:
        """Steps by the frame link. The tables only judge it, so that a skipped frame never passes unnoticed."""
        try:
            truth = self.unwinder.step(registers)
            if truth is None:
                return None
        except UnwindError:
            truth = None
        caller = frame_pointer.step(self._process, registers)
        if truth is None or truth.pc != caller.pc:
            state.stopped(Stop(StopReason.UNVERIFIED_GUESS, f"the code at {registers.pc:#x} keeps no frame pointer"))
        return caller
