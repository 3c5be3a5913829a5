"""Walks the frames that a virtual thread keeps in the heap."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.hotspot.code.sites import stub_site
from dbgplugin.hotspot.threads.continuations import Chunk, chunks
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.frames import StackFrame
from dbgplugin.walk.code_points import CodePoints, Role

LINK_WORDS = 2


def frozen_frames(points: CodePoints, continuation: int) -> Iterator[StackFrame]:
    """Yields a continuation's frozen frames, innermost first."""
    for chunk in chunks(points.jvm, continuation):
        yield from frames_in(points, chunk)


def frames_in(points: CodePoints, chunk: Chunk) -> Iterator[StackFrame]:
    jvm, rules = points.jvm, points.jvm.frames
    is_interpreted = jvm.interpreter.contains
    link_end, sp = chunk.sp, None
    while link_end < chunk.end - LINK_WORDS * rules.word_size:
        registers = rules.frozen(link_end, sp, is_interpreted)
        point = points.at(registers.pc)
        if point is None:
            raise CorruptError(f"a frozen frame's pc {registers.pc:#x} is not in the code cache")
        before = link_end
        if is_interpreted(registers.pc):
            method, bcp, _ = rules.interpreted(registers)
            yield StackFrame(points.interpreted_site(point, method, bcp), registers)
            end, link_end, sp = rules.frozen_interpreted(registers.fp or 0)
            if end >= chunk.end:
                return
        else:
            sites = point.sites
            if point.role is Role.DEOPTIMIZED:
                sites = points.deoptimized_sites(point, registers.sp)
            elif point.role is Role.STUB:  # a thread that was unmounted while it waited for a monitor
                sites = (stub_site(jvm, point.blob, registers.pc, registers.lookup_pc),)
            elif not sites:
                raise CorruptError(f"a frozen frame's pc {registers.pc:#x} is not a call")
            for site in sites:
                yield StackFrame(site, registers)
            link_end, sp = registers.sp + point.blob.frame_size_at(rules.memory, registers.sp), None
        if link_end <= before:
            raise CorruptError(f"the frozen frames at {before:#x} do not rise")
