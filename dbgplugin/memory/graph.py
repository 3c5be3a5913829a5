"""The live objects and the references among them.

Nodes are the roots and the objects, numbered as a breadth-first search meets them. It spreads in tiers: from static
fields, threads and JNI's globals; from frames; through soft references; and last from what waits to be finalised.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.memory.arrays import Array, joined, nearest_marked, totals
from dbgplugin.memory.classes import Classes, JavaClass, Strength
from dbgplugin.memory.discovery import Discovery, Progress, unpacked
from dbgplugin.memory.dominators import immediate_dominators
from dbgplugin.memory.image import ALIGNMENT, HeapImage
from dbgplugin.memory.pointers import Pointers
from dbgplugin.memory.roots import FINALIZER, JNI_GLOBALS, SOFT, TOP, VM_GLOBALS, Roots
from dbgplugin.model.footprint import Root, RootKind

Edges = tuple[Array, Array]  # sources and targets
_NEAR_FRAMES = 100_000  # of the objects that only frames hold, the first so many may be cursors
_REFERENCES_OF_A_CURSOR = 500


def adjacency(count: int, edges: Edges) -> csr_array:
    """Makes the matrix that scipy searches. It wants weights, which take no room here, and never reads them."""
    matrix = csr_array((np.ones(len(edges[0]), bool), edges), shape=(count, count))
    matrix.data = np.broadcast_to(1.0, len(matrix.indices))
    return matrix


def _all_of(*several: Edges) -> Edges:
    return joined([edges[0] for edges in several], np.int32), joined([edges[1] for edges in several], np.int32)


def _only(edges: Edges, chosen: Array) -> Edges:
    return edges[0][chosen], edges[1][chosen]


def _fan(source: int, targets: Array | list[int]) -> Edges:
    return np.full(len(targets), source, np.int32), np.asarray(targets, np.int32)


class Graph:
    def __init__(
        self, objects: Objects, image: HeapImage, pointers: Pointers, classes: Classes, roots: Roots, progress: Progress
    ) -> None:
        self.objects, self.image, self.pointers, self.classes, self.roots = objects, image, pointers, classes, roots
        found = Discovery(objects, image, pointers, classes, progress)
        self._marks = found.marks
        # Until the search, a root goes by its own number, then comes one node for all that is missing, then objects.
        self._missing = len(roots.all)
        outside = self._discover(found)
        positions, kinds, sizes, edges = self._numbered(found)
        order = self._search(len(kinds), edges, *outside)
        self.positions = positions[order]
        del positions
        self.kinds = kinds[order]
        self.sizes = sizes[order].astype(np.uint32 if sizes.max() < (1 << 32) // ALIGNMENT else np.int64) * ALIGNMENT
        self.in_chunks = joined(found.in_chunks, np.int64)
        self.root_nodes = self._nodes[: self._missing]  # by the root's number; -1 for an unloadable class that is dead
        self.root_at: dict[int, Root] = {node: roots.all[at] for at, node in enumerate(self.root_nodes.tolist())}
        self.root_at.pop(-1, None)
        # What a reference leads to may be outside the core, or no object.
        is_broken = (self.kinds == 0) & (self.positions >= 0)
        if (missing := self._nodes[self._missing]) >= 0:
            is_broken[missing] = True
        self.broken_references = int(np.count_nonzero(is_broken[self.targets]))

    @cached_property
    def totals(self) -> tuple[Array, Array]:
        """The count and the bytes of each class's objects."""
        count = len(self.classes.all)
        return totals(self.kinds, None, count), totals(self.kinds, self.sizes, count)

    @cached_property
    def dominators(self) -> Array:
        return immediate_dominators(self.parents, self.sources, self.targets)

    @cached_property
    def referrers(self) -> csr_array:
        """The graph backwards, which ends at the roots."""
        is_root = np.zeros(len(self.kinds), bool)
        is_root[list(self.root_at)] = True
        return adjacency(len(self.kinds), _only((self.targets, self.sources), ~is_root[self.targets]))

    def class_of(self, node: int) -> JavaClass:
        return self.classes.all[int(self.kinds[node])]

    def address_of(self, node: int) -> int:
        return int(self.image.addresses(self.positions[[node]])[0])

    def nodes_at(self, addresses: Array) -> Array:
        """Gives the node of the live object at each address, or -1."""
        positions = self.image.locate(addresses)
        is_known = (positions >= 0) & self._marks.has(positions)
        return np.where(is_known, self._nodes.take(self._number(positions), mode="clip"), -1)

    def of_classes(self, wanted: Array) -> Array:
        """Gives the nodes whose class is true in this column."""
        return np.flatnonzero(wanted[self.kinds])

    def _number(self, positions: Array) -> Array:
        return np.where(positions < 0, self._missing, self._marks.ranks(positions) + (self._missing + 1))

    def _discover(self, found: Discovery) -> tuple[Edges, Edges, Edges]:
        """Runs the discovery. Gives the edges from roots, those to anchors, and those that start at objects."""
        roots = self.roots
        holds, anchors, links, owners = (
            np.array(pairs, np.uint64).reshape(-1, 2).T.astype(np.int64)
            for pairs in (roots.holds, roots.anchors, roots.links, list(roots.owners.items()))
        )
        positions = [
            found.add(oops) for oops in (holds[1], roots.jni_globals, roots.vm_globals, anchors[1], *links, owners[1])
        ]
        found.run()
        held, jni_globals, vm_globals, anchored, linking, linked, owning = map(self._number, positions)
        return (
            _all_of((holds[0], held), _fan(JNI_GLOBALS, jni_globals), _fan(VM_GLOBALS, vm_globals)),
            _all_of((anchors[0], anchored)),
            _all_of((linking, linked), (owning, owners[0])),
        )

    def _numbered(self, found: Discovery) -> tuple[Array, Array, Array, dict[Strength, Edges]]:
        numbers = joined(
            [self._number(unpacked(positions)).astype(np.int32) for positions, _, _ in found.objects], np.int32
        )
        count = self._missing + 1 + len(numbers)
        positions, kinds, sizes = np.full(count, -1, np.int64), np.zeros(count, np.int32), np.zeros(count, np.uint32)
        end = len(numbers)
        while found.objects:
            piece = found.objects.pop()
            own, end = numbers[end - len(piece[0]) : end], end - len(piece[0])
            positions[own], kinds[own], sizes[own] = unpacked(piece[0]), *piece[1:]
        edges = {}
        for strength, pieces in found.edges.items():
            for at, (sources, targets) in enumerate(pieces):
                pieces[at] = numbers.take(sources), self._number(unpacked(targets)).astype(np.int32)
            edges[strength] = _all_of(*pieces)
            pieces.clear()
        return positions, kinds, sizes, edges

    def _search(self, count: int, inner: dict[Strength, Edges], held: Edges, anchors: Edges, links: Edges) -> Array:
        """Numbers what is alive, keeps the edges that count, and gives each node's earlier number."""
        roots = self.roots
        is_local = np.array([root.kind is RootKind.LOCAL for root in roots.all])
        of_frames = _only(held, is_local[held[0]])
        is_anchored = np.zeros(count, bool)
        is_anchored[anchors[1]] = True
        is_anchored[self._missing] = False
        edges = _all_of(inner.pop(Strength.NONE), _only(held, ~is_local[held[0]]), links)
        lasting = [at for at in range(JNI_GLOBALS, len(roots.all)) if not is_local[at] and at not in roots.owners]
        edges = _all_of(_only(edges, ~is_anchored[edges[1]]), anchors, _fan(TOP, lasting))

        self._nodes = np.full(count, -1, np.int32)
        self._nodes[TOP] = 0
        orders, parents = [np.zeros(1, np.int32)], [np.zeros(1, np.int32)]
        self._spread(edges, orders, parents)
        # A frame that refers to what lasts anyway is only working on it, as when it adds to a list.
        lasting_count = sum(map(len, orders))
        is_working = self._nodes[of_frames[1]] >= 0
        working = _only(of_frames, is_working)
        later = _all_of(_only(of_frames, ~is_working), _fan(TOP, np.flatnonzero(is_local)))
        left = _all_of(_only(edges, self._nodes[edges[1]] < 0), later)
        self._spread(left, orders, parents)
        self.strong_count = sum(map(len, orders))  # the nodes from here on are held softly, or are dead
        weaker = []
        for root, strength in ((SOFT, Strength.SOFT), (FINALIZER, Strength.FINAL)):
            self.dead_from = sum(map(len, orders))
            references, referents = inner[strength]
            entries = _fan(root, referents[self._nodes[references] >= 0])
            left = _all_of(left, _only(inner[strength], self._nodes[references] < 0), entries, _fan(TOP, [root]))
            left = _only(left, self._nodes[left[1]] < 0)
            self._spread(left, orders, parents)
            weaker.append(_only(left, (self._nodes[left[0]] >= self.dead_from) | (left[0] == TOP)))

        self.parents = self._nodes[joined(parents, np.int32)]
        sources, targets = _all_of(edges, later)
        del edges
        sources, targets = self._nodes[sources], self._nodes[targets]
        is_strong = (sources >= 0) & (sources < self.strong_count)
        cursors, frames = self._cursors(sources, targets, lasting_count)
        is_strong[cursors] = False
        self.working = _all_of((frames, targets[cursors]), (self._nodes[working[0]], self._nodes[working[1]]))
        strong = _only((sources, targets), is_strong)
        del sources, targets, is_strong
        self.sources, self.targets = _all_of(strong, *((self._nodes[one], self._nodes[other]) for one, other in weaker))
        return joined(orders, np.int32)

    def _cursors(self, sources: Array, targets: Array, first: int) -> tuple[Array, Array]:
        """Finds the edges into what lasts from an iterator, a tree's path or the like, each with its frame's root.

        Those are a few objects that only a frame holds, which are numbered from `first` on.
        """
        end = min(self.strong_count, first + len(self.roots.all) + _NEAR_FRAMES)
        parents = np.concatenate([[0], np.maximum(self.parents[first:end] - first + 1, 0)])
        root_of = nearest_marked(parents, parents == 0)[1:] - 1
        edges = np.flatnonzero((sources >= first) & (sources < end))
        roots = root_of[sources[edges] - first]
        is_cursor = np.bincount(roots, minlength=1)[roots] <= _REFERENCES_OF_A_CURSOR
        is_cursor &= (targets[edges] >= 0) & (targets[edges] < first)
        return edges[is_cursor], roots[is_cursor] + first

    def _spread(self, edges: Edges, orders: list[Array], parents: list[Array]) -> None:
        """Numbers all that these edges lead to from the top. They lead to nothing that has a number."""
        known = sum(map(len, orders))
        if len(edges[0]) == 1:  # spares a pass over every node
            order, parent = edges[1], edges[0]
        else:
            order, parent = breadth_first_order(adjacency(len(self._nodes), edges), TOP)
            order, parent = order[1:].copy(), parent[order[1:]]
        self._nodes[order] = np.arange(known, known + len(order), dtype=np.int32)
        orders.append(order)
        parents.append(parent)
