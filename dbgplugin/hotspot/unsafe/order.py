"""Narrows the calls of Unsafe by what the machine code does before and after an instruction.

A call into the JVM has an exact place in the bytecode, and so has a check, which makes such a call when it fails. No
access moves up past one. Only C2's loads move down past a check. And no access moves past a store to memory.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from dbgplugin.hotspot.code.nearest_record import CodeFlow
from dbgplugin.hotspot.metadata.bytecode import END
from dbgplugin.hotspot.unsafe.inlining import Inlining, Position
from dbgplugin.hotspot.unsafe.shapes import is_store
from dbgplugin.model.records import NamedTuple
from dbgplugin.native.analysis.accesses import Access, access_at
from dbgplugin.native.analysis.instruction import Decoder, Flow, Instruction

_LONGEST_RUN = 100_000  # instructions
_FAILED_CHECK = re.compile("UncommonTrap|throw_|predicate_failed")


class _Side(NamedTuple):
    """What is seen along one path to or from the instruction."""

    landmark: Position | None = None
    is_clear: bool = False  # it joins the method's entry or its return, with no store or call on the way


class Order:
    def __init__(self, inlining: Inlining, decoder: Decoder, pc: int, access: Access) -> None:
        self._inlining = inlining
        self._decoder = decoder
        self._memory = inlining.jvm.memory
        self._nmethod = inlining.nmethod
        self._flow = CodeFlow(decoder, self._memory, self._nmethod)
        self._before = self._path_to(pc, may_sink=access.reads and self._nmethod.tier == 4)
        self._after = self._path_from(pc)

    def allows(self, position: Position) -> bool:
        before, after = self._before, self._after
        if before.landmark and not self._reaches(before.landmark, position):
            return False
        if after.landmark and not self._reaches(position, after.landmark):
            return False
        for depth, (method, bci) in enumerate(position if before.is_clear or after.is_clear else ()):
            code, stores = self._inlining.jvm.bytecode(method), self._stores(position[:depth], method)
            if before.is_clear and bci not in code.from_entry(stores):
                return False
            if after.is_clear and END not in code.after(bci, stores):
                return False
        return True

    def _path_to(self, pc: int, may_sink: bool) -> _Side:
        at, side = self._nmethod.entry_points[-1], _Side(is_clear=not self._nmethod.is_osr)
        for _ in range(_LONGEST_RUN):
            if at >= pc:
                break
            instruction = self._decoder.decode(self._memory, at)
            if instruction.flow is Flow.CALL:
                side = _Side(None if self._ends_check(instruction) else self._landmark(at + instruction.size))
            elif instruction.flow is Flow.BRANCH and not may_sink:
                side = side._replace(landmark=self._check(instruction) or side.landmark)
            elif instruction.flow not in (Flow.NEXT, Flow.BRANCH):
                side = _Side()
            elif side.is_clear and self._may_store(at):
                side = side._replace(is_clear=False)
            at += instruction.size
        return side if at == pc else _Side()

    def _path_from(self, pc: int) -> _Side:
        landmark, is_clear = None, True
        for at, instruction in self._after_first(pc):
            if instruction.flow is Flow.CALL:
                return _Side(landmark or self._landmark(at + instruction.size))
            if instruction.flow is Flow.RETURN:
                return _Side(landmark, is_clear)
            landmark = landmark or self._check(instruction)
            is_clear = is_clear and not self._may_store(at)
            if landmark and not is_clear:
                break
        return _Side(landmark)

    def _after_first(self, pc: int) -> Iterator[tuple[int, Instruction]]:
        seen = {pc}
        for at, instruction in self._flow.run(pc + self._decoder.decode(self._memory, pc).size, _LONGEST_RUN):
            if at in seen:
                return
            seen.add(at)
            yield at, instruction

    def _may_store(self, pc: int) -> bool:
        access = access_at(self._memory, pc)
        return access is not None and access.writes

    def _check(self, branch: Instruction) -> Position | None:
        found = self._flow.slow_call(branch)
        return self._landmark(found[0] + found[1].size) if found and self._ends_check(found[1]) else None

    def _ends_check(self, call: Instruction) -> bool:
        blob = None if call.target is None else self._inlining.jvm.code.blob_at(call.target)
        return blob is not None and _FAILED_CHECK.search(blob.name) is not None

    def _landmark(self, pc: int) -> Position | None:
        record = self._nmethod.record_at(pc)
        position = self._inlining.position(record) if record else ()
        return position if position and all(bci >= 0 for _, bci in position) else None

    def _reaches(self, start: Position, end: Position) -> bool:
        for (method, bci), (other_method, other_bci) in zip(start, end):
            if method != other_method:
                return False
            if other_bci in self._inlining.jvm.bytecode(method).after(bci):
                return True
            if bci != other_bci:
                return False
        return True

    def _stores(self, callers: Position, method: int) -> set[int]:
        """The calls in a method that cannot return without a store through Unsafe."""
        inlining, stores = self._inlining, set()
        for bci in inlining.jvm.bytecode(method).opcodes:
            position = (*callers, (method, bci))
            access, callee = inlining.accesses.get(position), inlining.bound.get(position, 0)
            inner = self._stores(position, callee) if (position, callee) in inlining.searched else None
            if (access and is_store(access.name)) or (
                inner and END not in inlining.jvm.bytecode(callee).from_entry(inner)
            ):
                stores.add(bci)
        return stores
