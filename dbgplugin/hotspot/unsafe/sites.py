"""The calls of Unsafe that a faulting instruction could be."""

from __future__ import annotations

from dbgplugin.hotspot.code.sites import assumed_sites
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.unsafe.inlining import Inlining, Position
from dbgplugin.hotspot.unsafe.order import Order
from dbgplugin.hotspot.unsafe.shapes import BULK, of_shape
from dbgplugin.model.frames import Site
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import UnsafeSite
from dbgplugin.native.analysis.accesses import access_at
from dbgplugin.native.analysis.decoders import decoder_for

MAX_SITES = 100


class Candidates(NamedTuple):
    sites: tuple[UnsafeSite, ...] = ()
    call: str | None = None  # such as sun.misc.Unsafe.getLong, where it is the same in all
    frames: tuple[Site, ...] = ()  # those that all have in common, innermost first


def unsafe_candidates(jvm: Jvm, pc: int, is_in_stub: bool) -> Candidates:
    """Finds the calls that could be at `pc`: the faulting instruction, or the return address of its stub."""
    blob = jvm.code.blob_at(pc)
    if blob is None or not blob.is_nmethod:
        return Candidates()
    inlining = Inlining(jvm, jvm.nmethod(blob))
    if is_in_stub:
        positions = [position for position, callee in inlining.accesses.items() if BULK.match(callee.name)]
    else:
        positions = _narrowed(jvm, inlining, pc)
    if not positions:
        return Candidates()
    sites = tuple(dict.fromkeys(_site(inlining, pc, position) for position in positions[:MAX_SITES]))
    if len(positions) > MAX_SITES:
        jvm.memory.now.warn(f"only {MAX_SITES} of {len(positions):,} calls of Unsafe that fit the fault are listed")
    if inlining.unfollowed:
        callee = inlining.unfollowed[0]
        jvm.memory.now.warn(
            f"calls of Unsafe that fit the fault may be missing: what {callee.class_name}.{callee.name} runs is unknown"
        )
        return Candidates(sites)
    calls = {f"{callee.class_name}.{callee.name}" for callee in map(inlining.accesses.__getitem__, positions)}
    frames = assumed_sites(jvm, inlining.nmethod, pc, _common(positions))
    return Candidates(sites, calls.pop() if len(calls) == 1 else None, frames)


def _narrowed(jvm: Jvm, inlining: Inlining, pc: int) -> list[Position]:
    access = access_at(jvm.memory, pc) if inlining.accesses else None
    if access is None:
        return []
    merges_stores = inlining.nmethod.tier == 4 and jvm.loaded.heap.flags.is_on("MergeStores")
    positions = list(of_shape(inlining, access, merges_stores))
    decoder = decoder_for(jvm.memory.arch.name)
    return list(filter(Order(inlining, decoder, pc, access).allows, positions)) if decoder and positions else positions


def _site(inlining: Inlining, pc: int, position: Position) -> UnsafeSite:
    inner, *callers = assumed_sites(inlining.jvm, inlining.nmethod, pc, position)
    assert inner.class_name is not None and inner.method is not None
    call = inlining.accesses[position].name
    return UnsafeSite(inner.class_name, inner.method, inner.line, call, inner.file, tuple(c.found() for c in callers))


def _common(positions: list[Position]) -> Position:
    """The methods that all lie in. Within the innermost, the place is that of the first."""
    first = positions[0]
    for depth, step in enumerate(first):
        if any(len(other) <= depth or other[depth][0] != step[0] for other in positions):
            return first[:depth]
        if any(other[depth] != step for other in positions):
            return first[: depth + 1]
    return first
