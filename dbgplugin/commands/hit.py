"""A thread at a breakpoint that the user does not see, or has yet to."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from dbgplugin.model.frames import StackFrame
from dbgplugin.survey.session import Session


class Hit:
    def __init__(self, session: Session, tid: int, registers: Mapping[int, int]) -> None:
        self.session = session
        self.tid = tid
        self._registers = registers
        self._arch = session.process.arch
        self.pc = registers.get(self._arch.pc, 0)
        self.sp = registers.get(self._arch.sp, 0)

    @cached_property
    def frames(self) -> list[StackFrame]:
        return self.session.stack(self.tid, self._registers).frames

    @property
    def arguments(self) -> tuple[int, ...]:
        """A function's first four, at its first instruction."""
        if self._arch.arguments:
            return tuple(self._registers.get(number, 0) for number in self._arch.arguments)
        return self.session.process.memory.words(self.sp + self._arch.word_size, 4)

    @property
    def return_address(self) -> int:
        """Where a function returns to, at its first instruction."""
        arch = self._arch
        address = self.session.process.memory.word(self.sp) if arch.link is None else self._registers[arch.link]
        return address & arch.code_pointer_mask & (~1 if arch.instruction_sets else ~0)

    @property
    def result(self) -> int:
        """What a function has just returned. x86, which has no link register, leaves it in its first."""
        return self._registers.get(0 if self._arch.link is None else self._arch.arguments[0], 0)
