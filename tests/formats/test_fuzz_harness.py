"""A short seeded run of the fuzzer's targets, without the fuzzer."""

import random

import pytest

from tests.fuzz.parsers import PARSERS, feed, samples


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return samples(tmp_path_factory.mktemp("samples"))


@pytest.mark.parametrize("name", PARSERS)
def test_mutated_input_is_taken_or_refused(name, sound):
    chance, taken = random.Random(1), 0
    for _ in range(150):
        data = bytearray(chance.choice(sound[name]))
        for _ in range(chance.randrange(4)):
            data[chance.randrange(len(data))] = chance.choice([0, 0xFF, 0x80, chance.randrange(256)])
        taken += feed(name, bytes(data))
    assert taken > 10
