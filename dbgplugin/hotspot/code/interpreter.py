"""The template interpreter's code, which is a row of named codelets."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from itertools import dropwhile

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple

MAX_CODELETS = 4096


class Codelet(NamedTuple):
    start: int
    end: int
    name: str

    @property
    def is_method_entry(self) -> bool:
        return self.name.startswith("method entry")

    @property
    def is_return_entry(self) -> bool:
        """Whether a Java callee returns here, so that the frame is whole."""
        return self.name.endswith(("return entry points", "deoptimization entry points"))

    @property
    def is_invoke(self) -> bool:
        return "invoke" in self.name


class Interpreter:
    """Finds the interpreter's codelets, for as long as the process lives."""

    def __init__(self, structs: VmStructs) -> None:
        self._structs = structs
        queue = structs.static(vm.INTERPRETER_CODE)
        self.start = structs.field(vm.QUEUE_BUFFER)(queue)
        self.end = self.start + structs.field(vm.QUEUE_END)(queue)

    def contains(self, pc: int) -> bool:
        return self.start <= pc < self.end

    def codelet_at(self, pc: int) -> Codelet:
        """Finds the codelet at a pc that the interpreter contains."""
        index = bisect_right(self._bounds, pc) - 1
        start, end = self._bounds[index : index + 2]
        description = self._structs.field(vm.CODELET_DESCRIPTION)(start)
        return Codelet(start, end, self._structs.memory.c_string(description, 128) if description else "")

    @cached_property
    def bytecode_names(self) -> list[str]:
        """The names of the JVM's bytecodes by number, which is the order of their codelets."""
        names = (self.codelet_at(start).name for start in self._bounds[:-1])
        return list(dropwhile(lambda name: name != "nop", names))

    @cached_property
    def _bounds(self) -> list[int]:
        size_of = self._structs.field(vm.CODELET_SIZE)
        bounds = [self.start]
        while bounds[-1] < self.end:
            size = size_of(bounds[-1])
            if size <= 0 or len(bounds) > MAX_CODELETS:
                raise CorruptError(f"the interpreter's codelet at {bounds[-1]:#x} is damaged")
            bounds.append(bounds[-1] + size)
        return bounds
