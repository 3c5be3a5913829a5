"""The debug record that best describes a compiled instruction that has none.

The JIT moves cold blocks out of line, so the next record by address may belong to any of the inlined methods. A record
that the flow of control ties to the instruction is preferred.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from dbgplugin.hotspot.code.nmethod import Nmethod, PcRecord
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import Decoder, Flow, Instruction

_LONGEST_RUN = 1000  # instructions
_LONGEST_SLOW_PATH = 40


def nearest_record(memory: Memory, nmethod: Nmethod, pc: int) -> PcRecord | None:
    decoder = decoder_for(memory.arch.name)
    with suppress(ReadError):
        if decoder and (record := nmethod.record_at(pc) or CodeFlow(decoder, memory, nmethod).record_for(pc)):
            return record
    return nmethod.record_from(pc) or nmethod.record_before(pc)


class CodeFlow:
    def __init__(self, decoder: Decoder, memory: Memory, nmethod: Nmethod) -> None:
        self._decoder = decoder
        self._memory = memory
        self._nmethod = nmethod

    def record_for(self, pc: int) -> PcRecord | None:
        guard_ahead = None
        for at, instruction in self.run(pc, _LONGEST_RUN):
            if record := self._record_of(at, instruction):
                return record
            guard_ahead = guard_ahead or self._guarded_by(instruction)
        return self._last_before(pc) or guard_ahead

    def _last_before(self, pc: int) -> PcRecord | None:
        """Finds the last of the records and guards from which control falls through to the pc."""
        last = self._nmethod.record_before(pc)
        at = last.pc if last else self._nmethod.entry_points[-1]
        for _ in range(_LONGEST_RUN):
            if at >= pc:
                return last if at == pc else None
            instruction = self._decoder.decode(self._memory, at)
            falls_through = instruction.flow in (Flow.NEXT, Flow.BRANCH, Flow.CALL)
            last = (self._guarded_by(instruction) or last) if falls_through else None
            at += instruction.size
        return None

    def _guarded_by(self, branch: Instruction) -> PcRecord | None:
        """Finds the record of a check's branch: that of the call into the JVM which follows when the check fails."""
        found = self.slow_call(branch)
        return self._nmethod.record_at(found[0] + found[1].size) if found else None

    def slow_call(self, branch: Instruction) -> tuple[int, Instruction] | None:
        """The call that a branch leads straight to, and its address."""
        if branch.flow is Flow.BRANCH and branch.target is not None:
            for at, instruction in self.run(branch.target, _LONGEST_SLOW_PATH):
                if instruction.flow is Flow.CALL:
                    return at, instruction
                if instruction.flow is Flow.BRANCH:
                    break
        return None

    def _record_of(self, at: int, instruction: Instruction) -> PcRecord | None:
        """Finds an instruction's record, which is at the start of a poll and at the end of anything else."""
        ends_block = instruction.flow in (Flow.JUMP, Flow.RETURN, Flow.HALT)
        return self._nmethod.record_at(at) or (None if ends_block else self._nmethod.record_at(at + instruction.size))

    def run(self, pc: int, limit: int) -> Iterator[tuple[int, Instruction]]:
        """The method's own instructions from here on, if no branch is taken."""
        for _ in range(limit):
            if not self._nmethod.blob.code_start <= pc < self._nmethod.stubs_start:
                return
            instruction = self._decoder.decode(self._memory, pc)
            yield pc, instruction
            if instruction.flow is Flow.JUMP and instruction.target is not None:
                pc = instruction.target
            elif instruction.flow in (Flow.JUMP, Flow.RETURN, Flow.HALT):
                return
            else:
                pc += instruction.size
