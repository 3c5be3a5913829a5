"""Finds each object's immediate dominator: the nearest object without which it would be freed.

Nearly all of a heap is trees, and shared leaves of trees. Bulk steps settle those, and only the knots that remain,
such as the spine of a doubly linked list, go through Lengauer and Tarjan's algorithm a node at a time.
"""

from __future__ import annotations

import numpy as np

from dbgplugin.memory.arrays import Array, nearest_marked, subtree_sums

_LONGEST_CLIMB = 32
_WORTH_ANOTHER_ROUND = 0.85


def immediate_dominators(parent: Array, source: Array, target: Array) -> Array:
    """Takes a graph's edges and any spanning tree of it, in which node 0 is the root and parents come first."""
    dominator, nodes, before = parent.copy(), None, None
    while True:
        above = parent[target]
        matters = (above != source) & (above != 0) & (source != target)
        source, target = source[matters], target[matters]
        del above, matters
        if not len(source):
            return dominator
        kept, parent, source, target = _without_plain_subtrees(parent, source, target)
        nodes = kept if nodes is None else nodes[kept]
        if before is not None and len(source) > before * _WORTH_ANOTHER_ROUND:
            dominator[nodes] = nodes[_lengauer_tarjan(parent, source, target)]
            return dominator
        before = len(source)
        source, target = _merge_edges(parent, source, target)
        dominator[nodes] = nodes[parent]


def _without_plain_subtrees(parent: Array, source: Array, target: Array) -> tuple[Array, Array, Array, Array]:
    """Leaves out the subtrees that none of these edges touches, where each node's parent is its dominator."""
    touched = np.zeros(len(parent), bool)
    touched[source] = touched[target] = True
    kept = np.flatnonzero(subtree_sums(parent, touched)).astype(np.int32)
    number = np.zeros(len(parent), np.int32)
    number[kept] = np.arange(len(kept), dtype=np.int32)
    return kept, number[parent[kept]], number[source], number[target]


def _merge_edges(parent: Array, source: Array, target: Array) -> tuple[Array, Array]:
    """Replaces edges that lead from one tree to one node by an edge from their common ancestor. It changes `parent`.

    A tree here is a node with several ways in, and all below it that have just one. No dominator changes.
    """
    is_join = np.zeros(len(parent), bool)
    is_join[target] = True
    joins = np.flatnonzero(is_join).astype(np.int32)
    tree = nearest_marked(parent, is_join)
    leaves_tree = tree[source] != target  # an edge back to the top of its own tree is no way in
    source, target = np.concatenate((parent[joins], source[leaves_tree])), np.concatenate((joins, target[leaves_tree]))
    key = target.astype(np.int64) << 32 | tree[source]
    del tree, leaves_tree, is_join
    order = np.argsort(key, kind="stable")
    source, target, key, is_parent = source[order], target[order], key[order], order < len(joins)
    del order
    pairs = np.flatnonzero(key[1:] == key[:-1]) + 1
    del key
    one, other = source[pairs - 1], source[pairs]
    begins = np.ones(len(source), bool)
    for _ in range(_LONGEST_CLIMB):  # edges that are further apart stay as they are
        met = one == other
        source[pairs[met]], begins[pairs[met]] = one[met], False
        pairs, one, other = pairs[~met], one[~met], other[~met]
        one, other = np.minimum(one, other), parent[np.maximum(one, other)]
    starts = np.flatnonzero(begins)
    source, target, is_parent = np.minimum.reduceat(source, starts), target[starts], is_parent[starts]
    parent[target[is_parent]] = source[is_parent]
    return source[~is_parent], target[~is_parent]


def _adjacent(count: int, keys: Array, values: Array) -> tuple[Array, Array]:
    """Gives where each key's values begin, and the values in that order."""
    starts = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(keys, minlength=count), out=starts[1:])
    return starts, values[np.argsort(keys, kind="stable")]


def _depth_first(count: int, source: Array, target: Array) -> tuple[Array, Array]:
    """Numbers the nodes in depth-first order. Gives each node's number, and by number its parent's."""
    starts, targets = _adjacent(count, source, target)
    numbers, parents = np.full(count, -1, np.int32), np.zeros(count, np.int32)
    number, parent, following, ends = numbers.data, parents.data, targets.data, starts[1:].data
    cursor, caller = starts.copy().data, np.zeros(count, np.int32).data
    node = number[0] = 0
    for fresh in range(1, count):
        at = cursor[node]
        while True:
            if at == ends[node]:
                node = caller[node]
                at = cursor[node]
            elif number[(child := following[at])] < 0:
                break
            else:
                at += 1
        cursor[node], caller[child], parent[fresh], number[child] = at + 1, node, number[node], fresh
        node = child
    return numbers, parents


def _lengauer_tarjan(tree: Array, source: Array, target: Array) -> Array:
    count = len(tree)
    source = np.concatenate((tree[1:], source))
    target = np.concatenate((np.arange(1, count, dtype=np.int32), target))
    number, parents = _depth_first(count, source, target)
    starts, sources = _adjacent(count, number[target], number[source])
    first, predecessors, parent = starts.data, sources.data, parents.data
    semis, dominators = np.arange(count, dtype=np.int32), np.zeros(count, np.int32)
    semi, dominator, label, ancestor = semis.data, dominators.data, semis.copy().data, parents.copy().data
    bucket, next_in_bucket = dominators.copy().data, dominators.copy().data

    def lowest(node: int, done: int) -> int:
        """Finds the least semidominator's node on the way up through nodes above `done`, and shortens that way."""
        path = []
        while (up := ancestor[node]) > done:
            path.append(node)
            node = up
        best = label[node]
        for node in reversed(path):
            if semi[label[node]] < semi[best]:
                best = label[node]
            label[node], ancestor[node] = best, up
        return best

    for node in range(count - 1, -1, -1):
        waiting = bucket[node]
        while waiting:
            best = lowest(waiting, node)
            dominator[waiting] = best if semi[best] < node else node
            waiting = next_in_bucket[waiting]
        least = parent[node]
        for other in predecessors[first[node] : first[node + 1]]:
            if other > node:
                other = semi[label[other] if ancestor[other] <= node else lowest(other, node)]
            if other < least:
                least = other
        semi[node] = least
        if least == parent[node]:
            dominator[node] = least
        else:
            next_in_bucket[node], bucket[least] = bucket[least], node
    for node in np.flatnonzero(dominators != semis).data:
        dominator[node] = dominator[dominator[node]]
    by_number = np.argsort(number)
    result: Array = by_number[dominators[number]]
    return result
