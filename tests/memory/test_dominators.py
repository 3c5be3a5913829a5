"""The bulk algorithms, against their definitions."""

import random

import numpy as np
import pytest

from dbgplugin.memory import arrays
from dbgplugin.memory.dominators import immediate_dominators

pytestmark = pytest.mark.portable


def random_tree(chance, count):
    reach = chance.choice([1, 2, 5, count])
    return [0, *(chance.randrange(max(node - reach, 0), node) for node in range(1, count))]


def reached_without(edges, removed):
    seen, pending = {0}, [0]
    while pending:
        node = pending.pop()
        fresh = {target for source, target in edges if source == node and target != removed} - seen
        seen |= fresh
        pending += fresh
    return seen


def dominators_of(parents, edges):
    return immediate_dominators(*(np.array(column, np.int32) for column in (parents, *zip(*edges)))).tolist()


@pytest.mark.parametrize("block", [4, arrays.BLOCK])
def test_a_dominator_is_the_nearest_node_without_which_one_is_freed(block, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK", block)
    for seed in range(250):
        chance = random.Random(seed)
        count = chance.randrange(2, 45)
        parents = random_tree(chance, count)
        edges = [(parent, node) for node, parent in enumerate(parents) if node]
        edges += [(node, parent) for parent, node in edges if chance.random() < seed % 3 / 2]
        edges += [(chance.randrange(count), chance.randrange(count)) for _ in range(chance.randrange(1 + seed % 30))]
        expected = [0] * count
        for removed in range(1, count):  # a nearer dominator comes later
            for node in set(range(count)) - reached_without(edges, removed) - {removed}:
                expected[node] = removed
        assert dominators_of(parents, edges) == expected, seed


def test_a_long_list_with_both_ends_held_belongs_to_its_owner():
    count = 100_000
    links = [(node, node + 1) for node in range(1, count)]
    edges = [(0, 1), (1, count), *links, *((later, earlier) for earlier, later in links[1:])]
    assert dominators_of([0, *range(count)], edges) == [0, 0, *[1] * (count - 1)]


def test_sums_and_marks_follow_a_tree_across_blocks(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK", 7)
    for seed in range(100):
        chance = random.Random(seed)
        parents = random_tree(chance, 60)
        weights = [chance.choice([0, 0, 0, 1, 1 << 40]) for _ in parents]
        sums, nearest = [*weights], [0] * 60
        for node in range(1, 60):
            sums[parents[60 - node]] += sums[60 - node]
            nearest[node] = node if weights[node] else nearest[parents[node]]
        assert arrays.subtree_sums(np.array(parents), np.array(weights)).tolist() == sums
        assert arrays.nearest_marked(np.array(parents), np.array(weights)).tolist() == nearest
        pairs = [pair for piece in arrays.ragged(np.array(parents) % 9) for pair in zip(*piece)]
        assert pairs == [(row, at) for row, count in enumerate(parents) for at in range(count % 9)]
