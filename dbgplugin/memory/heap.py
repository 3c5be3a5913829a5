"""Sums a heap's graph up: its classes by bytes, and its holders."""

from __future__ import annotations

import numpy as np

from dbgplugin.memory.arrays import Array
from dbgplugin.memory.classes import Classes
from dbgplugin.memory.graph import Graph
from dbgplugin.memory.holders import find_holders
from dbgplugin.model.footprint import ClassTotal, Heap


def heap_of(graph: Graph) -> Heap:
    rows = class_totals(graph.classes, *graph.totals)
    return Heap(
        sum(row.count for row in rows),
        sum(row.bytes for row in rows),
        rows,
        find_holders(graph, graph.sizes),
        int(graph.sizes[graph.strong_count : graph.dead_from].sum()),
        graph.broken_references,
    )


def class_totals(classes: Classes, counts: Array, sizes: Array) -> tuple[ClassTotal, ...]:
    rows = (ClassTotal(classes.all[at].name, int(counts[at]), int(sizes[at])) for at in np.flatnonzero(sizes))
    return tuple(sorted(rows, key=lambda row: (-row.bytes, row.name)))
