"""Asks each kind of unwind table that a module may have for the rule at an address."""

from __future__ import annotations

from collections.abc import Callable
from typing import Optional, Protocol

from dbgplugin.model.errors import TargetError, UnwindError
from dbgplugin.model.memory import Memory
from dbgplugin.native.unwind import exidx
from dbgplugin.native.unwind.dwarf_tables import debug_frame, eh_frame
from dbgplugin.native.unwind.rules import Rule
from dbgplugin.process.module import Module


class Table(Protocol):
    def rule_at(self, address: int) -> Rule | None: ...


Opener = Callable[[Module, Memory], Optional[Table]]  # None for a module without that kind


def _arm_exidx(module: Module, memory: Memory) -> Table | None:
    if memory.arch.name != "arm":
        return None
    return exidx.arm_exidx(module, memory)


KINDS: tuple[Opener, ...] = (eh_frame, debug_frame, _arm_exidx)


class ModuleTables:
    """The unwind tables of one module. A kind is opened only when those before it have no rule."""

    def __init__(self, module: Module, memory: Memory, kinds: tuple[Opener, ...] = KINDS) -> None:
        self._module = module
        self._kinds = kinds
        self._memory = memory
        self._tables: dict[Opener, Table | None] = {}

    def rule_at(self, address: int) -> Rule:
        problem = None
        for kind in self._kinds:
            try:
                if kind not in self._tables:
                    self._tables[kind] = kind(self._module, self._memory)
                table = self._tables[kind]
                if table and (rule := table.rule_at(address)):
                    return rule
            except TargetError as error:
                problem = problem or error
        place = f"{self._module.name}+{address - self._module.start:#x}"
        if problem:
            raise UnwindError(f"the unwind tables for {place} cannot be used: {problem.cause}", problem.next_step)
        raise UnwindError(f"no unwind table covers {place}")
