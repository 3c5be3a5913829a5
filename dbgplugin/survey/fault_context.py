"""Gives what the crashed thread had at hand: its bad pointer, its registers, its Java arguments and its objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import takewhile

from dbgplugin.arch.windows_exceptions import is_bad_access
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.variables import arguments_of
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.locals import Locals, Oop
from dbgplugin.model.bad_pointers import bad_pointer
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Evidence
from dbgplugin.model.stack import Stack
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process
from dbgplugin.survey.fault import Fault
from dbgplugin.survey.heap_search import HeapSearch

_FRAMES = 200
_JAVA_FRAMES = 24
_STACK_BYTES = 8 << 10


class Argument(NamedTuple):
    signature: str
    value: int | None  # an Oop for a reference, and None where it cannot be read


class FaultContext:
    def __init__(
        self, process: Process, jvm: Jvm, fault: Fault, evidence: Evidence, stack_of: Callable[[JavaThread], Stack]
    ) -> None:
        self.process = process
        self.jvm = jvm
        self.evidence = evidence
        self.search = HeapSearch(process, jvm)
        # What a signal handler interrupted has nothing to do with the handler's fault.
        self.frames = list(takewhile(lambda frame: frame.site.kind != Kind.SIGNAL, fault.frames[:_FRAMES]))
        self.registers = fault_registers(process, fault)
        signal = fault.signal
        is_access = signal is not None and is_bad_access(signal.name)
        self.pointer = bad_pointer(signal.code, signal.address, evidence) if signal and is_access else None
        self.thread = jvm.threads.holding(fault.frames[0].registers.sp)
        self.thread_name = fault.stack.name
        self.first_java = next((at for at, frame in enumerate(self.frames) if frame.is_java), None)
        self._fault = fault
        self._stack_of = stack_of

    def frames_of(self, thread: JavaThread) -> Sequence[StackFrame]:
        return (self._fault.stack if thread is self.thread else self._stack_of(thread)).frames

    @cached_property
    def function_starts(self) -> list[int | None]:
        """The start of each frame's function, up to the first Java frame."""
        return list(map(self.function_start, self.frames[: self.first_java]))

    def function_start(self, frame: StackFrame) -> int | None:
        is_native = frame.site.kind == Kind.NATIVE
        return attempt(partial(self._unwinder.function_start, frame.registers)) if is_native else None

    @cached_property
    def _unwinder(self) -> NativeUnwinder:
        return NativeUnwinder(self.process)

    def variables(self, thread: JavaThread, frames: Sequence[StackFrame], index: int) -> dict[str, object]:
        """Reads one Java frame's variables, with an Oop for each reference."""
        copy = StackFrame(frames[index].site, frames[index].registers)
        Locals(self.jvm, Oop).fill([copy], FrameValues(self.jvm, frames, thread.address, 0))
        return dict(copy.locals or {})

    def arguments(self, index: int) -> list[Argument]:
        """Reads the arguments of one of the crashed thread's Java frames, its receiver first."""
        origin = self.frames[index].site.origin
        if origin is None or self.thread is None:
            return []
        declared = arguments_of(self.jvm.methods.at(origin.method))
        values = [*self.variables(self.thread, self.frames, index).values(), *(None for _ in declared)]
        return [Argument(one.signature, v if isinstance(v, int) else None) for one, v in zip(declared, values)]

    @cached_property
    def objects(self) -> list[int]:
        """The objects that the registers and the innermost Java frames point at. Some may be leftovers."""
        return list(dict.fromkeys(filter(self.jvm.objects.is_object, self._possible_objects())))

    def _possible_objects(self) -> Iterator[int]:
        objects, memory, words = self.jvm.objects, self.jvm.memory, list(self.registers)
        if self.first_java is not None and self.thread:
            frames = self.frames[self.first_java :][: _JAVA_FRAMES + 1]
            low = frames[0].registers.sp
            size = min(frames[-1].registers.sp - low, _STACK_BYTES) if self.thread.stack_low <= low else 0
            words += (frame.registers.fp or 0 for frame in frames)
            words += attempt(lambda: memory.words(low, max(size, 0) // memory.word_size)) or ()
        for word in dict.fromkeys(words):
            if objects.in_heap(word):
                yield attempt(partial(objects.from_frame, word)) or 0
            elif objects.reference_size < memory.word_size and word:
                yield attempt(partial(objects.widen, word & 0xFFFFFFFF)) or 0


def fault_registers(process: Process, fault: Fault) -> list[int]:
    arch, registers = process.arch, fault.frames[0].registers
    return [value for number in arch.register_names if (value := registers.value(arch, number))]
