"""Interpreted frames that may have been made from a compiled one. They have zeros for values that the JIT dropped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.model.frames import Kind, Site, StackFrame

_INLINING_DEPTH = 20  # a little over the JIT's default


class Deoptimizations:
    """Finds the frames that may have been deoptimised, for one report."""

    def __init__(self, jvm: Jvm) -> None:
        self._jvm = jvm
        self._signs: dict[Site, tuple[bool, bool]] = {}

    def suspects(self, frames: Sequence[StackFrame]) -> Iterator[StackFrame]:
        """Yields the frames that may have been deoptimised.

        Only the ends of an inlining chain show a trace, so the doubt spreads to the hot methods around them.
        """
        for is_interpreted, group in groupby(frames, lambda frame: frame.site.kind == Kind.INTERPRETED):
            run = list(group) if is_interpreted else []
            signs = [self._signs_at(frame.site) for frame in run]
            traces = [has_trace for _, has_trace in signs]
            for at, (is_hot, has_trace) in enumerate(signs):
                if has_trace or (is_hot and any(traces[max(at - _INLINING_DEPTH, 0) : at + _INLINING_DEPTH])):
                    yield run[at]

    def _signs_at(self, site: Site) -> tuple[bool, bool]:
        if site not in self._signs:
            signs = self._jvm.memory.or_lose(vm.METHOD_PROFILE.lost, partial(self._read_signs, site))
            self._signs[site] = signs or (True, True)
        return self._signs[site]

    def _read_signs(self, site: Site) -> tuple[bool, bool]:
        """Whether the method is hot enough to have been inlined, and whether it shows a trace of deoptimisation."""
        jvm = self._jvm
        if site.origin is None:
            return False, False
        if jvm.interpreter.contains(site.pc) and "deoptimization" in jvm.interpreter.codelet_at(site.pc).name:
            return True, True
        # Once such a frame has run on, only its method's profile tells: it counts traps and discarded compilations.
        profile = jvm.structs.field(vm.METHOD_PROFILE)(site.origin.method)
        if not profile:
            return bool(jvm.structs.field(vm.METHOD_CODE)(site.origin.method)), False
        discarded, traps = (profile + offset for offset in self._counters)
        reasons = jvm.structs.constant(vm.LAST_COUNTED_TRAP) + 1  # not every later one is counted
        return True, bool(jvm.memory.u32(discarded)) or any(jvm.memory.read(traps, reasons))

    @cached_property
    def _counters(self) -> tuple[int, int]:
        """Finds where a method's profile keeps its counts and traps, which newer JVMs don't export.

        After the Method come two ints and a pointer, three counts, then the traps.
        """
        structs, word = self._jvm.structs, self._jvm.memory.word_size
        if structs.has(vm.PROFILE_DECOMPILES):
            return structs.offset(vm.PROFILE_DECOMPILES), structs.offset(vm.PROFILE_TRAPS)
        counts = structs.offset(vm.PROFILE_METHOD) + 2 * word + 8
        return counts, (counts + 12 + word - 1) & -word
