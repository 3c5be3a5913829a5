"""Folds the tree of dominators by class, to a size that a picture can show."""

from __future__ import annotations

import numpy as np

from dbgplugin.memory.arrays import grouped, nearest_marked, subtree_sums
from dbgplugin.memory.graph import Graph
from dbgplugin.model.records import NamedTuple

_DEEPEST = 16
_LEAST_SHARE = 0.0005


class Branch(NamedTuple):
    """A root, or the objects of one class that the branch above retains."""

    name: str
    objects: int  # 0 for a root
    bytes: int
    branches: tuple[Branch, ...]


def branches_of(graph: Graph | None) -> Branch:
    """Gives the whole heap as one branch. A run of objects of one class, such as a list's links, is one step."""
    if graph is None:
        return Branch("no holder is known", 0, 0, ())
    dominators, classes = graph.dominators, graph.classes.all
    retained = subtree_sums(dominators, graph.sizes)
    labels = graph.kinds.astype(np.int64)
    roots = np.array(list(graph.root_at))
    labels[roots] = len(classes) + roots
    is_head = labels != labels[dominators]
    head = nearest_marked(dominators, is_head)
    counts = np.bincount(head, minlength=len(head))
    heads = np.flatnonzero(is_head)
    above = head[dominators[heads]]

    rows = [("the live heap", 0, int(retained[0]))]
    below: list[list[int]] = [[]]
    row_of = np.full(len(head), -1, np.int64)
    row_of[0] = 0
    for _ in range(_DEEPEST):
        is_next = row_of[above] >= 0
        level, parents = heads[is_next], row_of[above[is_next]]
        heads, above = heads[~is_next], above[~is_next]
        for group in grouped(parents << 32 | labels[level]):
            nodes = level[group]
            if (size := int(retained[nodes].sum())) > retained[0] * _LEAST_SHARE:
                root = graph.root_at.get(int(nodes[0]))
                row_of[nodes] = len(rows)
                below[parents[group[0]]].append(len(rows))
                below.append([])
                rows.append(
                    (root.name, 0, size) if root else (classes[labels[nodes[0]]].name, int(counts[nodes].sum()), size)
                )

    def branch(row: int) -> Branch:
        return Branch(*rows[row], tuple(sorted(map(branch, below[row]), key=lambda one: -one.bytes)))

    return branch(0)
