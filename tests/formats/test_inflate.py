"""A section that is expanded early reads as one that is expanded on demand, sound or not."""

import random
import zlib

import pytest

from dbgplugin.formats.elf.inflate import MAX_EARLY_SECTION, EarlyInflater, Inflater
from dbgplugin.formats.files import from_bytes
from dbgplugin.model.errors import CorruptError

pytestmark = pytest.mark.portable
PLAIN = random.Random(1).randbytes(5000) * (MAX_EARLY_SECTION // 4000)
PACKED = zlib.compress(PLAIN, 1)


def read_by(kind, packed, offset):
    try:
        return kind(from_bytes("section", packed), 0, len(packed)).read(offset, 100)
    except CorruptError as error:
        return str(error)


@pytest.mark.parametrize("offset", [0, MAX_EARLY_SECTION - 50, len(PLAIN) - 100])
def test_a_stream_that_is_longer_than_it_says_is_still_read(offset):
    assert read_by(EarlyInflater, PACKED, offset) == PLAIN[offset : offset + 100]


@pytest.mark.parametrize("packed", [PACKED[: len(PACKED) // 2], b"no zlib", b""], ids=["cut", "damaged", "empty"])
@pytest.mark.parametrize("offset", [-1, 0, MAX_EARLY_SECTION - 50])
def test_a_damaged_stream_gives_the_same_bytes_or_the_same_error(packed, offset):
    assert read_by(EarlyInflater, packed, offset) == read_by(Inflater, packed, offset)
