"""Finds the cycles of a graph in which a node waits for any one of several others, in linear time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence


def knots(edges: Mapping[int, Sequence[int]]) -> list[list[int]]:
    """Gives each set of nodes that wait for one another and can never go on. A node with no edge can go on."""
    waiters = defaultdict(list)
    for node, targets in edges.items():
        for target in targets:
            waiters[target].append(node)
    stuck = {node for node, targets in edges.items() if targets}
    free = [node for node in waiters if node not in stuck]
    while free:
        for waiter in waiters[free.pop()]:
            if waiter in stuck:
                stuck.remove(waiter)
                free.append(waiter)
    # Kosaraju's way to the strongly connected components.
    found = []
    for root in reversed(_finishing_order({node: edges[node] for node in sorted(stuck)})):
        if root in stuck:
            stuck.remove(root)
            component = [root]
            for node in component:
                component += (fresh := [waiter for waiter in dict.fromkeys(waiters[node]) if waiter in stuck])
                stuck.difference_update(fresh)
            if len(component) > 1 or root in edges[root]:
                found.append(component)
    return found


def _finishing_order(edges: Mapping[int, Sequence[int]]) -> list[int]:
    order, seen = [], set()
    for root in edges:
        if root in seen:
            continue
        seen.add(root)
        path = [(root, iter(edges[root]))]
        while path:
            node, targets = path[-1]
            target = next((target for target in targets if target not in seen), None)
            if target is None:
                order.append(node)
                path.pop()
            else:
                seen.add(target)
                path.append((target, iter(edges[target])))
    return order
