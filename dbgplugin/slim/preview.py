"""A core as its slim core will show it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy

from dbgplugin.model.debug_info import KeptFacts
from dbgplugin.model.memory import FILLER
from dbgplugin.model.ranges import Range, clipped
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.target import MemoryRange, OsThread, Target
from dbgplugin.targets.core.core_file import Core


class Blanks(NamedTuple):
    """What filler takes the place of."""

    memory: Sequence[Range] = ()
    registers: Collection[tuple[int, int]] = ()  # thread id and DWARF number


class Preview(Target):
    """A Target that has filler in its blanks."""

    kept_facts: KeptFacts

    def __init__(self, core: Core, kept_facts: KeptFacts) -> None:
        self.arch = core.arch
        self.pid = core.pid
        self.kept_facts = kept_facts
        self.has_whole_map = core.has_whole_map
        self.unloaded = core.unloaded
        self.blanks = Blanks()
        self._core = core

    def with_blanks(self, blanks: Blanks) -> Preview:
        """Gives another preview, whose walks add nothing to this one's facts."""
        other = Preview(self._core, self.kept_facts._replace(modules=deepcopy(self.kept_facts.modules)))
        other.blanks = blanks
        return other

    def read(self, address: int, size: int) -> bytes:
        if not self.blanks.memory:
            return self._core.read(address, size)
        data = bytearray(self._core.read(address, size))
        for start, end in clipped(self.blanks.memory, address, address + size):
            data[start - address : end - address] = FILLER * (end - start)
        return bytes(data)

    def threads(self) -> Sequence[OsThread]:
        return self._core.threads()

    def registers(self, tid: int) -> Mapping[int, int]:
        filler = int.from_bytes(FILLER * self.arch.word_size, "big")
        values = self._core.registers(tid).items()
        return {number: filler if (tid, number) in self.blanks.registers else value for number, value in values}

    def mappings(self) -> Sequence[MemoryRange]:
        return self._core.mappings()

    def blanked_state(self, tid: int, state: bytes, offset: int, numbers: Sequence[int | None]) -> bytes:
        """Fills in the blanks of a thread's saved registers, which lie in this order from `offset` on."""
        data, size = bytearray(state), self.arch.word_size
        for at, number in zip(range(offset, len(state) - size + 1, size), numbers):
            if (tid, number) in self.blanks.registers:
                data[at : at + size] = FILLER * size
        return bytes(data)
