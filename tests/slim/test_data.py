"""What counts as data, and the arithmetic of ranges."""

import random
import struct
from types import SimpleNamespace

import pytest

from dbgplugin.arch.linux_aarch64 import LINUX_AARCH64
from dbgplugin.model.memory import Memory
from dbgplugin.model.ranges import clipped, merged, without
from dbgplugin.model.target import MemoryRange
from dbgplugin.slim.data import DataFinder

CODE = MemoryRange(0x7F41_4243_0000, 0x7F41_4244_0000, executable=True)
HEAP = MemoryRange(0x7F00_0000_0000, 0x7F01_0000_0000, executable=False, permissions="rw-")
RESERVED = MemoryRange(0x4000_0000, 0x8000_0000, executable=False, permissions="---")


def find(address, content):
    def mapping_at(value):
        return next((mapping for mapping in (CODE, RESERVED, HEAP) if mapping.start <= value < mapping.end), None)

    process = SimpleNamespace(arch=LINUX_AARCH64, memory=Memory(LINUX_AARCH64, None), mapping_at=mapping_at)
    return DataFinder(process, None).find(address, content)


@pytest.mark.parametrize("value", [0, -1, -4711, 1 << 40, CODE.start + 0x4445, CODE.end, CODE.start | 0x5A << 48])
def test_small_numbers_and_pointers_are_no_data_even_if_signed_or_printable(value):
    assert find(0, struct.pack("<q", value)) == []


@pytest.mark.parametrize(
    "content",
    [
        b"abcd\0\0\0\0",
        b"12345678tail" + struct.pack("<Q", HEAP.start)[4:],
        b"\0\0\0\0\0abcdef\0\0\0\0\0",
        "abc\0".encode("utf-16-le"),
        "abcd".encode("utf-32-le"),
        struct.pack("<d", 19.99),
        struct.pack("<q", 4111_1111_1111_1111),
    ],
)
def test_text_and_large_numbers_are(content):
    assert find(64, content) == [(64, 64 + len(content))]


def test_ranges_behave_as_sets():
    def addresses(ranges):
        return {address for start, end in ranges for address in range(start, end)}

    chance = random.Random(1)
    for _ in range(300):
        first, second = ([(at, at + chance.randrange(9)) for at in chance.sample(range(60), 6)] for _ in range(2))
        assert addresses(without(merged(first), merged(second))) == addresses(first) - addresses(second)
        assert addresses(clipped(merged(first), *second[0])) == addresses(first) & addresses(second[:1])
