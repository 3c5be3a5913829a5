"""Sets of addresses, held against Python's own sets."""

import random

import pytest

from dbgplugin.model.ranges import merged, shared, size_of, within, without


def members(ranges):
    return [address for start, end in ranges for address in range(start, end)]


@pytest.mark.portable
def test_ranges_are_sets_of_addresses():
    chance = random.Random(1)
    for _ in range(500):
        one, other = ([(at := chance.randrange(50), at + chance.randrange(12)) for _ in range(4)] for _ in range(2))
        ours, theirs = set(members(one)), set(members(other))
        assert members(without(merged(one), merged(other))) == sorted(ours - theirs)
        assert members(shared(one, merged(other))) == sorted(ours & theirs)
        assert members(within(one, *other[0])) == sorted(ours.intersection(members(other[:1])))
        assert size_of(merged(one)) == len(ours)
