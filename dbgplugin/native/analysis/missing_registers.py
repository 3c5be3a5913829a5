"""Works out a register that an unwind rule needs, for a thread of which the kernel gave only sp and pc.

Stacks are littered with the frames of calls that have returned. So a value counts only if the calls that it leads to
really are calls of the functions beneath them, and if no other value would do as well.
"""

from __future__ import annotations

from contextlib import suppress
from enum import Enum, auto
from functools import cache

from dbgplugin.model.errors import ReadError, TargetError, UnknownRegisterError
from dbgplugin.model.registers import Registers
from dbgplugin.native.analysis.instruction import Decoder, Flow
from dbgplugin.native.analysis.native import NativeAnalysis, exits
from dbgplugin.native.analysis.paths import Explorer, Path
from dbgplugin.native.unwind import frame_pointer
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process

_LARGEST_FRAME = 1 << 20
_LARGEST_FRAME_ABOVE_LEAF = 1 << 16
_CALLS_CHECKED = 24
_ANY_SP = 0x7FFF0000


class _Call(Enum):
    """Whether the instruction before a return address calls a certain function."""

    YES = auto()
    PERHAPS = auto()  # it goes through a pointer
    NO = auto()


class MissingRegisters:
    """Works out the registers that the kernel did not give, for one stop."""

    def __init__(self, process: Process, unwinder: NativeUnwinder, decoder: Decoder) -> None:
        self._process = process
        self._memory = process.memory
        self._arch = process.arch
        self._unwinder = unwinder
        self._decoder = decoder
        analysis = NativeAnalysis(decoder, process.memory)
        self._follows_call = analysis.follows_call
        self._height = cache(analysis.height_above_sp)
        self._leads_to = cache(self._jumps_to)
        self._calls_in = cache(self._return_addresses_in)

    def value_of(self, number: int, frame: Registers, anchor: Registers | None) -> int | None:
        """Finds the register's value in this frame. `anchor` is the thread's last Java frame."""
        if number == self._arch.link:
            return self._return_address(frame) if frame.interrupted else None
        value = self._in_fixed_frame(number, frame)
        if value is not None and self._judge(frame.having(self._arch, number, value), anchor) is not _Call.NO:
            return value
        return self._by_search(number, frame, anchor)

    def _in_fixed_frame(self, number: int, frame: Registers) -> int | None:
        """Follows the function from its start, to see how far above sp it has made the register point."""
        start = self._unwinder.function_start(frame)
        height = self._height(number, start | frame.mode, frame.code_pointer) if start else None
        return None if height is None else frame.sp + height

    def _by_search(self, number: int, frame: Registers, anchor: Registers | None) -> int | None:
        """Tries each place on the stack, for a function whose frame has no fixed size."""
        possible: list[int] = []
        for value in self._slots(frame, anchor.sp - frame.sp if anchor else _LARGEST_FRAME):
            verdict = self._judge(frame.having(self._arch, number, value), anchor)
            if verdict is _Call.YES:
                return value
            if verdict is _Call.PERHAPS:
                possible.append(value)
        # Only the JVM calls a native method's function, so the frames beneath that call are stale.
        if anchor and possible and (self._unwinder.site(frame).symbol or "").startswith("Java_"):
            caller = self._caller(frame.having(self._arch, number, possible[-1]))
            return possible[-1] if caller and _is_at(caller, anchor) else None
        return possible[0] if len(possible) == 1 else None

    def _judge(self, frame: Registers, anchor: Registers | None) -> _Call:
        """Says whether this frame's caller calls it. It is NO if any of the next callers is wrong, too."""
        verdicts: list[_Call] = []
        function = self._unwinder.function_start(frame)
        while len(verdicts) < _CALLS_CHECKED:
            try:
                caller = self._caller(frame, may_guess=not verdicts)
            except ReadError:
                return _Call.NO
            except TargetError:
                break
            if caller is None:
                # The code that starts a thread calls nothing but the C library's own function.
                return verdicts[0] if len(verdicts) > 1 else _Call.NO
            if caller.interrupted:
                break
            if caller.sp <= frame.sp and not frame.interrupted:
                return _Call.NO
            if self._process.modules.at(caller.lookup_pc) is None:
                return (*verdicts, _Call.PERHAPS)[0] if anchor and _is_at(caller, anchor) else _Call.NO
            verdicts.append(self._call_before(caller, frame))
            if verdicts[-1] is _Call.NO:
                return _Call.NO
            if verdicts[0] is _Call.PERHAPS and function and self._unwinder.function_start(caller) == function:
                return _Call.NO  # these are the frames of a call that it made earlier
            frame = caller
        return verdicts[0] if verdicts else _Call.NO

    def _caller(self, frame: Registers, may_guess: bool = True) -> Registers | None:
        if may_guess and not self._unwinder.has_rule(frame):
            return frame_pointer.step(self._process, frame)
        return self._unwinder.step(frame)

    def _call_before(self, caller: Registers, callee: Registers) -> _Call:
        if not self._follows_call(caller.code_pointer):
            return _Call.PERHAPS if self._unwinder.signal_at(caller) else _Call.NO
        target = self._target_before(caller.code_pointer)
        if target is None:
            return _Call.PERHAPS
        return self._leads_to(target, self._unwinder.function_start(callee) or callee.pc)

    def _target_before(self, return_address: int) -> int | None:
        for size in self._decoder.CALL_SIZES:
            with suppress(ReadError):
                call = self._decoder.decode(self._memory, return_address - size)
                if call.flow is Flow.CALL and call.size == size and call.target is not None:
                    return call.target
        return None

    def _jumps_to(self, target: int, code: int) -> _Call:
        """Whether a call of `target` gets to this code with no further call, as through a stub or a tail call."""
        mask = self._arch.code_pointer_mask
        if target & mask == code:
            return _Call.YES
        explorer = Explorer(self._decoder, self._path_at(target), goal=code | target & ~mask)
        jumps_away = [last for _, last in exits(explorer) if last.flow is Flow.JUMP]
        return _Call.YES if explorer.arrived else _Call.PERHAPS if jumps_away else _Call.NO

    def _return_address(self, leaf: Registers) -> int | None:
        """Finds where a leaf returns to. Its caller has saved its own return address, and so shows which it is."""
        arch, start = self._arch, self._unwinder.function_start(leaf)
        assert arch.link is not None
        for slot in self._slots(leaf, _LARGEST_FRAME_ABOVE_LEAF) if start else ():
            saved = Registers.of_caller(arch, self._memory.word(slot), slot, None, leaf.via)
            function = self._process.modules.at(saved.pc) and self._target_before(saved.code_pointer)
            fitting = []
            for address in self._calls_in(function, start) if function else ():
                with suppress(TargetError):
                    caller = self._unwinder.step(leaf.having(arch, arch.link, address))
                    if caller and (above := self._above(caller)) and above.pc == saved.pc:
                        fitting.append(address)
            if fitting:
                return fitting[0] if len(fitting) == 1 else None
        return None

    def _above(self, frame: Registers) -> Registers | None:
        try:
            return self._unwinder.step(frame)
        except UnknownRegisterError as error:
            value = self._in_fixed_frame(error.number, frame)
            return None if value is None else self._unwinder.step(frame.having(self._arch, error.number, value))

    def _return_addresses_in(self, function: int, callee: int) -> list[int]:
        """Lists the addresses in a function that follow a call of the callee."""
        explorer, found = Explorer(self._decoder, self._path_at(function)), []
        for path, instruction in explorer:
            if instruction.flow is Flow.CALL:
                after = explorer.step_over(path, instruction)
                if instruction.target is not None and self._leads_to(instruction.target, callee) is _Call.YES:
                    found.append(after.pc)
            elif instruction.flow is Flow.JUMP and (target := path.destination(instruction)):
                explorer.follow(path, target)
        return found

    def _path_at(self, pc: int) -> Path:
        return Path(self._memory, pc, {self._arch.sp: _ANY_SP})

    def _slots(self, frame: Registers, size: int) -> range:
        stack = self._process.mapping_at(frame.sp)
        end = min(frame.sp + min(size, _LARGEST_FRAME), stack.end if stack else 0)
        return range(frame.sp, end, self._arch.word_size)


def _is_at(caller: Registers, anchor: Registers) -> bool:
    return caller.sp == anchor.sp or (bool(anchor.fp) and caller.fp == anchor.fp)
