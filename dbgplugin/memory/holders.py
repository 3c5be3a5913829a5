"""Finds the few things that retain most, and gives each its root, its path and what it mostly holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import groupby, islice

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from dbgplugin.hotspot.threads.java_threads import thread_name
from dbgplugin.memory.arrays import Array, blocks, nearest_marked, subtree_sums, totals
from dbgplugin.memory.classes import REFERENCE, JavaClass
from dbgplugin.memory.graph import Graph
from dbgplugin.model.errors import attempt
from dbgplugin.model.footprint import Holder, Root, RootKind
from dbgplugin.model.names import family_of, is_lambda_class
from dbgplugin.model.owners import is_jdk_class
from dbgplugin.model.records import NamedTuple, replace

MOST_HOLDERS = 10
_LEAST_SHARE = 0.01
_MOST = 0.6  # of a holder's bytes, in one object: the path goes on to that one
_MUCH = 0.4  # in the objects of one class: it may be said to hold mostly those
_LONGEST_PATH, _FIELDS_SHOWN = 64, 12
_ROOTS_WEIGHED, _OTHER_ROOTS, _SAMPLES = 200, 3, 3
_THREAD_LOCALS = ("java.lang.Thread.threadLocals", "java.lang.Thread.inheritableThreadLocals")
_THREAD_LOCAL_VALUE = "java.lang.ThreadLocal$ThreadLocalMap$Entry.value"
_CONTINUATION, _FRAMES_IN_HEAP = "java.lang.VirtualThread.cont", "jdk.internal.vm.Continuation.tail"
_CONTAINERS = ("java.util.", "java.lang.ThreadLocal", "java.lang.ref.", "java.lang.Object", "java.lang.Class")


class _Suspect(NamedTuple):
    bytes: int
    nodes: Array  # one, or many that are alike; the largest first


def find_holders(graph: Graph, weights: Array) -> tuple[Holder, ...]:
    """Finds the holders of whatever the weights measure. Only what dominates an object is credited with it."""
    return _Finder(graph, weights).holders()


class _Finder:
    def __init__(self, graph: Graph, weights: Array) -> None:
        self._graph = graph
        self._weights = weights
        self._dominators = graph.dominators
        self._retained = subtree_sums(self._dominators, weights)
        self._least = max(int(self._retained[0] * _LEAST_SHARE), 1)

    def holders(self) -> tuple[Holder, ...]:
        suspects = sorted(self._suspects(), key=lambda suspect: -suspect.bytes)[:MOST_HOLDERS]
        numbers = np.zeros(len(self._retained), np.int8)
        for number, suspect in enumerate(suspects, 1):
            numbers[suspect.nodes] = number
        owners = numbers[nearest_marked(self._dominators, numbers)]
        contents = self._contents(owners, len(suspects) + 1)
        frames, in_use = self._graph.working
        return tuple(
            self._holder(suspect, contents[:, number], frames[owners[in_use] == number])
            for number, suspect in enumerate(suspects, 1)
        )

    def _contents(self, owners: Array, count: int) -> Array:
        """Gives three tables by owner and class: how many objects count, what they retain, and their own weight."""
        kinds, width = self._graph.kinds, len(self._graph.classes.all)
        sums = np.zeros((3, count * width), np.int64)
        for some in blocks(len(owners)):
            keys, retained = owners[some].astype(np.int64) * width + kinds[some], self._retained[some]
            is_outermost = (kinds[some] != kinds.take(self._dominators[some])) & (kinds[some] != 0)
            np.add.at(sums[0], keys[retained > 0], 1)  # a slice is no buffer of its own
            np.add.at(sums[1], keys, np.where(is_outermost, retained, 0))
            np.add.at(sums[2], keys, self._weights[some].astype(np.int64))
        return sums.reshape(3, count, width)

    def _suspects(self) -> Iterator[_Suspect]:
        graph, retained, dominators = self._graph, self._retained, self._dominators
        tops = np.flatnonzero(dominators == 0)[1:]
        # A static field says more than whatever holds its class loader, as in a web application.
        inner = [node for node in graph.root_at if dominators[node] and retained[node] >= self._least]
        if inner:
            top_of = nearest_marked(dominators, dominators == 0)[inner]
            explained = [top for top in set(top_of) if 2 * retained[inner][top_of == top].sum() > retained[top]]
            yield from (self._suspect([node]) for node, top in zip(inner, top_of) if top in explained)
            tops = np.setdiff1d(tops, explained)
        tops = tops[retained[tops] > 0]
        roots, shared = tops[graph.positions[tops] < 0], tops[graph.positions[tops] >= 0]

        families: dict[Hashable, list[int]] = defaultdict(list)
        for node in roots[np.argsort(-retained[roots], kind="stable")].tolist():
            root = graph.root_at[node]
            if root.kind is not RootKind.SOFT:
                families[root.kind, family_of(root.name) if root.thread else node].append(node)
        for nodes in families.values():
            while nodes and 2 * retained[nodes[0]] >= (left := retained[nodes].sum()) >= self._least:
                yield self._suspect([nodes.pop(0)])
            if nodes and left >= self._least:
                yield self._suspect(nodes)

        is_large = retained[shared] >= self._least
        yield from (self._suspect([node]) for node in shared[is_large].tolist())
        small = shared[~is_large]
        kinds = graph.kinds[small]
        for kind in np.flatnonzero(totals(kinds, retained[small], len(graph.classes.all)) >= self._least):
            yield self._suspect(small[kinds == kind])

    def _suspect(self, nodes: Array | list[int]) -> _Suspect:
        retained = self._retained[nodes]
        return _Suspect(int(retained.sum()), np.asarray(nodes)[np.argsort(-retained, kind="stable")])

    def _holder(self, suspect: _Suspect, contents: Array, frames: Array) -> Holder:
        graph, top = self._graph, int(suspect.nodes[0])
        mostly, count = self._mostly(contents, suspect.bytes)
        also = [graph.root_at[node] for node in frames[-_ROOTS_WEIGHED:][::-1].tolist()]
        if top in graph.root_at:
            root, path = self._named(self._descent(top))
            return Holder(suspect.bytes, root, path, mostly, count, _distinct(also, root), len(suspect.nodes))
        # Several roots lead to it, and it would take all of them to free it.
        samples = suspect.nodes[:: -(-len(suspect.nodes) // _SAMPLES)].tolist()
        ways, *other_ways = [self._ways_to(node) for node in samples]
        ways = [way for way in ways if all(any(way[0] == other[0] for other in each) for each in other_ways)]
        roots = [self._named(way)[0] for way in ways]
        inward = () if suspect.nodes[1:].size else _shown(self._fields_along(self._descent(top)))
        if not ways:
            return Holder(suspect.bytes, Root(RootKind.SHARED, "many roots"), inward, mostly, count)
        root, path = self._named(ways[0][:-1] + self._descent(top) if ways[0][-1] == top else ways[0])
        others = _distinct([*roots, *also], root)
        has_equal = ways[1:] and _cost(roots[0], ways[0]) == _cost(roots[1], ways[1])
        if others and (other_ways or has_equal):
            names = f"{root.name} and {others[0].name}" + (" and others" if others[1:] else "")
            return Holder(suspect.bytes, Root(RootKind.SHARED, names), inward, mostly, count, (root, *others))
        return Holder(suspect.bytes, root, path, mostly, count, others)

    def _descent(self, top: int) -> list[int]:
        """Follows references from a node to the object in which most of its bytes gather."""
        graph, way = self._graph, [top]
        heavy = np.flatnonzero(self._retained >= self._retained[top] * _MOST)
        dominators, classes = self._dominators[heavy], {graph.kinds[top]}
        while len(below := heavy[(dominators == way[-1]) & (heavy != 0)]) and len(way) < _LONGEST_PATH:
            steps = [int(below[0])]
            while graph.parents[steps[-1]] != way[-1] and len(steps) < _FIELDS_SHOWN:
                steps.append(int(graph.parents[steps[-1]]))
            is_link = graph.kinds[steps[0]] == graph.kinds[way[-1]] != 0 or len(way) > 2 * len(classes) + 2
            if graph.parents[steps[-1]] != way[-1] or is_link:
                break
            way += reversed(steps)
            classes.add(graph.kinds[steps[0]])
        # A collection whose links lead both ways is itself the last to hold them all. Its first field still tells.
        if not len(below) and _is_collection(graph.class_of(way[-1])):
            inner = (node for node in self._referents(way[-1]) if node >= 0 and self._dominators[node] == way[-1])
            way += islice((node for node in inner if _is_container(graph.class_of(node))), 1)
        return way

    def _ways_to(self, node: int) -> list[list[int]]:
        """Finds the shortest way from each of the nearest roots, the most telling first. A long way is cut short."""
        graph = self._graph
        order, onward = breadth_first_order(graph.referrers, node)
        ways = []
        for root in order[graph.positions[order] < 0][:_ROOTS_WEIGHED].tolist():
            ways.append([root])
            while ways[-1][-1] != node and len(ways[-1]) < _LONGEST_PATH:
                ways[-1].append(int(onward[ways[-1][-1]]))
        return sorted(ways, key=lambda way: _cost(graph.root_at[way[0]], way))

    def _named(self, way: list[int]) -> tuple[Root, tuple[str, ...]]:
        graph = self._graph
        root, way = graph.root_at[way[0]], way[1:]
        fields = self._fields_along(way)
        if _FRAMES_IN_HEAP in fields and _CONTINUATION in fields:
            name = attempt(partial(thread_name, graph.objects, graph.address_of(way[fields.index(_CONTINUATION)])))
            root = Root(RootKind.LOCAL, f'a frame of virtual thread "{name}"', name)
            fields = fields[fields.index(_FRAMES_IN_HEAP) + 1 :]
        elif root.kind is RootKind.THREAD and fields and fields[0] in _THREAD_LOCALS:
            entry = fields.index(_THREAD_LOCAL_VALUE) if _THREAD_LOCAL_VALUE in fields else None
            variable = None if entry is None else self._static_with_key(way[entry])
            name = f'{variable or "a ThreadLocal"} of thread "{root.name}"'
            root = replace(root, kind=RootKind.THREAD_LOCAL, name=name, variable=variable)
            fields = fields if entry is None else fields[entry + 1 :]
        elif root.kind is RootKind.CLASS_LOADER and way:
            root = replace(root, name=self._loader_name(way[0]))
        return root, _shown(fields)

    def _fields_along(self, way: list[int]) -> list[str | None]:
        return [self._field_between(one, other) for one, other in zip(way, way[1:])]

    def _loader_name(self, node: int) -> str:
        graph = self._graph
        oop = graph.address_of(node)
        mirrored = next((one.name for one in graph.classes.all if one.mirror == oop), None)
        return f"the class {mirrored}" if mirrored else graph.class_of(node).name

    def _field_between(self, holder: int, held: int) -> str | None:
        graph = self._graph
        if held in graph.root_at:
            return graph.root_at[held].name
        fields = zip(graph.class_of(holder).strong_fields(), self._referents(holder))
        return next((f"{owner.name}.{field.name}" for (owner, field), node in fields if node == held), None)

    def _referents(self, node: int) -> list[int]:
        """Gives the node that each of an object's fields holds, or -1."""
        graph = self._graph
        offsets = np.array([field.offset for _, field in graph.class_of(node).strong_fields()], np.int64)
        return list(map(int, graph.nodes_at(graph.pointers.load(offsets + graph.positions[node]))))

    def _static_with_key(self, entry: int) -> str | None:
        graph = self._graph
        slot = graph.positions[[entry]] + (graph.classes.offset(REFERENCE, "referent") or 0)
        key, roots = int(graph.pointers.load(slot)[0]), graph.roots
        holders = (roots.all[root] for root, oop in roots.holds if oop == key)
        return next((root.name for root in holders if root.kind is RootKind.STATIC), None)

    def _mostly(self, contents: Array, size: int) -> tuple[str, int]:
        """Picks the class that says most: the application's, then contents before a container, then many before few."""
        classes, (counts, retained, own) = self._graph.classes.all, contents

        def rank(kind: int) -> tuple[int, ...]:
            is_content = not _is_container(classes[kind])
            is_many = is_content and (counts[kind] > 1 or own[kind] >= size * _MUCH)
            is_applications = is_many and not classes[kind].is_array and not is_jdk_class(classes[kind].name)
            is_bulk, digits = own[kind] >= size * _MUCH or counts[kind] > 1, len(str(counts[kind]))
            is_tree = retained[kind] > size  # its objects retain one another, as the nodes of any library's trie do
            is_named = not is_lambda_class(classes[kind].name)
            return (
                is_applications,
                is_many,
                is_bulk,
                not is_tree,
                digits,
                is_named,
                min(retained[kind], size),
                own[kind],
            )

        kind = max(np.flatnonzero(retained >= size * _MUCH).tolist(), key=rank, default=int(own.argmax()))
        return classes[kind].name, int(counts[kind])


def _shown(fields: list[str | None]) -> tuple[str, ...]:
    return tuple(name for name, _ in groupby(filter(None, fields)))[:_FIELDS_SHOWN]


def _is_collection(one: JavaClass) -> bool:
    return one.extends("java.util.AbstractCollection") or one.extends("java.util.AbstractMap")


def _is_container(one: JavaClass) -> bool:
    return one.holds_references or (one.name.startswith(_CONTAINERS) and not one.extends("java.lang.ClassLoader"))


def _cost(root: Root, way: list[int]) -> int:
    """Ranks the ways to one object: a short one is best, and one from the application's own static field."""
    if root.kind is RootKind.STATIC:
        return len(way) + (4 if is_jdk_class(root.name) else 0)
    if root.kind is RootKind.LOCAL:
        return len(way) + (3 if root.variable and root.frame and not is_jdk_class(root.frame) else 7)
    return len(way) + (8 if root.kind in (RootKind.CLASS_LOADER, RootKind.JVM) else 3)


def _distinct(roots: list[Root], beside: Root) -> tuple[Root, ...]:
    """Keeps the first few roots, and of those in one thread only the first."""
    kept = {beside.thread or beside: beside}
    for root in roots:
        kept.setdefault(root.thread or root, root)
    return tuple(kept.values())[1 : 1 + _OTHER_ROOTS]
