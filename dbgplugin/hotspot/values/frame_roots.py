"""Finds the objects that Java frames keep alive."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.hotspot.metadata.variables import arguments_of, variables_at
from dbgplugin.hotspot.values.debug_values import ScopeValues, Value
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.saved_registers import argument_handles, reference_slots
from dbgplugin.model.errors import CorruptError, attempt
from dbgplugin.model.frames import JavaOrigin, Kind, Site, StackFrame
from dbgplugin.model.registers import Via

MAX_SCANNED_WORDS = 1 << 16  # of one frame


class _Values(FrameValues):
    """Where ZGC has given a stale address to a new object, takes the frame to hold the old one and notes the new."""

    def __init__(self, jvm: Jvm, frames: Sequence[StackFrame], thread: int) -> None:
        super().__init__(jvm, frames, thread, 0)
        self.maybe_held: list[int] = []

    def _reference(self, frame: StackFrame, value: int, in_code: bool = False) -> int:
        try:
            return super()._reference(frame, value, in_code)
        except CorruptError:
            if not (zgc := self._objects.layout.zgc):
                raise
            *newer, moved = zgc.meanings(value, self._thread, in_code)
            self.maybe_held += filter(self._objects.is_object, newer)
            return moved


class FrameRoots:
    def __init__(self, jvm: Jvm) -> None:
        self._jvm = jvm
        self._word = jvm.memory.word_size
        self._names: dict[Site, dict[int, str]] = {}
        self._slots: dict[Site, list[int]] = {}
        self._places: dict[Site, list[Value]] = {}

    def of_stack(self, frames: Sequence[StackFrame], thread: int) -> Iterator[tuple[int, int, str | None]]:
        """Yields a frame's index, an oop and its variable's name. Frames in the heap are their chunk's to hold."""
        values = _Values(self._jvm, frames, thread)
        for index, frame in enumerate(frames):
            if (origin := frame.site.origin) and frame.via != Via.CONTINUATION:
                find = partial(self._of_frame, frame, origin, frames[index - 1] if index else None, values)
                held = self._jvm.memory.or_lose("what some frames hold", find) or {}
                yield from ((index, oop, name) for oop, name in held.items())
                while values.maybe_held:
                    yield index, values.maybe_held.pop(), None

    def _of_frame(
        self, frame: StackFrame, origin: JavaOrigin, callee: StackFrame | None, values: FrameValues
    ) -> dict[int, str | None]:
        method = self._jvm.methods.at(origin.method)
        if frame.site not in self._names:
            self._names[frame.site] = {one.slot: one.name for one in variables_at(self._jvm, method, frame.site.bci)}
        found = (
            self._compiled(frame, origin, values)
            if origin.nmethod
            else self._interpreted(frame, method, callee, values)
        )
        held: dict[int, str | None] = {}
        for read, slot in found:
            if (oop := attempt(read)) and oop not in held and self._jvm.objects.is_object(oop):
                held[oop] = self._names[frame.site].get(slot)
        return held

    def _interpreted(
        self, frame: StackFrame, method: Method, callee: StackFrame | None, values: FrameValues
    ) -> Iterator[tuple[Callable[[], int | None], int]]:
        if not values.is_whole(frame):
            return
        if frame.site not in self._slots:
            slots, bci = [one.slot for one in arguments_of(method) if len(one.signature) > 1], frame.site.bci
            if bci is not None and not method.is_native:
                slots = self._jvm.bytecode(method.address).references_at(max(bci, 0), slots)
            self._slots[frame.site] = slots
        for slot in self._slots[frame.site]:
            yield partial(values.reference_at, frame, values.local_address(frame, slot)), slot
        for oop in values.locked_objects(frame):
            yield partial(int, oop), -1
        if not method.is_native:
            end = values.operands_end(frame)
            start = max(self._above_arguments(frame, callee, values), end - MAX_SCANNED_WORDS * self._word)
            yield from ((partial(values.reference_at, frame, at), -1) for at in range(start, end, self._word))

    def _above_arguments(self, frame: StackFrame, callee: StackFrame | None, values: FrameValues) -> int:
        """Finds where a frame's own operands begin. Those below are the callee's, and no collector updates them."""
        origin = callee.site.origin if callee else None
        if not callee or not origin:
            return frame.registers.sp
        if not origin.nmethod and values.is_whole(callee):
            return values.local_address(callee, -1)
        arguments = arguments_of(self._jvm.methods.at(origin.method))
        return values.operands_at_call(frame) + sum(2 if one.signature in "JD" else 1 for one in arguments) * self._word

    def _compiled(
        self, frame: StackFrame, origin: JavaOrigin, values: FrameValues
    ) -> Iterator[tuple[Callable[[], int | None], int]]:
        jvm, sp = self._jvm, frame.registers.sp
        blob = jvm.code.blob_at(origin.nmethod)
        if blob is None:
            return
        if frame.site.kind == Kind.JNI:
            yield from ((partial(values.reference_at, frame, sp + at), -1) for at in argument_handles(jvm, blob))
            return
        is_exact = not frame.registers.interrupted and not frame.site.approximate
        if is_exact and origin.scope:
            if frame.site not in self._places:
                self._places[frame.site] = ScopeValues(jvm, origin).locals
            for slot, place in enumerate(self._places[frame.site]):
                yield partial(values.reference, frame, values.select(frame, place)), slot
        if origin.method != jvm.structs.field(vm.NMETHOD_METHOD)(origin.nmethod):
            return  # it is inlined, and the frame that holds it has the rest
        slots = reference_slots(jvm, blob, frame.site.pc) if is_exact else None
        if slots is None:  # between two safepoints, whatever looks like a reference must count as one
            size = min(blob.frame_size, MAX_SCANNED_WORDS * self._word)
            slots = [(at, False) for at in range(0, size, self._word)] + [(at, True) for at in range(0, size, 4)]
            for value in (frame.registers.fp or 0, *frame.registers.others.values()):
                yield partial(jvm.objects.from_frame, value), -1
        for at, is_narrow in slots:
            if not is_narrow:
                yield partial(values.reference_at, frame, sp + at), -1
            elif jvm.objects.layout.narrow_oops:
                yield partial(jvm.objects.load, sp + at), -1
