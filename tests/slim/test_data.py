"""What counts as data, and the arithmetic of ranges."""

import random
import struct
from types import SimpleNamespace

import pytest

from dbgplugin.arch.linux_aarch64 import LINUX_AARCH64
from dbgplugin.arch.linux_x86_64 import LINUX_X86_64
from dbgplugin.model.memory import Memory
from dbgplugin.model.ranges import clipped, merged, without
from dbgplugin.model.target import MemoryRange
from dbgplugin.slim.data import DataFinder

CODE = MemoryRange(0x7F41_4243_0000, 0x7F41_4244_0000, executable=True)
HEAP = MemoryRange(0x7F00_0000_0000, 0x7F01_0000_0000, executable=False, permissions="rw-")
RESERVED = MemoryRange(0x4000_0000, 0x8000_0000, executable=False, permissions="---")


def find(address, content, arch=LINUX_AARCH64, fetch=None, shown=()):
    def mapping_at(value):
        return next((mapping for mapping in (CODE, RESERVED, HEAP) if mapping.start <= value < mapping.end), None)

    process = SimpleNamespace(arch=arch, memory=Memory(arch, fetch), mapping_at=mapping_at)
    return DataFinder(process, None, shown).find(address, content)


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


@pytest.mark.parametrize(("offset", "is_data"), [(0x0901, True), (0x0805, False), (0x0A01, False)])
def test_the_end_of_a_key_over_an_old_pointer_to_code_is_data_but_a_return_address_is_not(offset, is_data):
    code = (b"\x90" * 0x800 + b"\xe8\0\0\0\0").ljust(CODE.end - CODE.start, b"\x90")  # one call among nops

    def fetch(address, size):
        return code[address - CODE.start :][:size]

    content = bytes(range(0xD0, 0xD8)) + struct.pack("<Q", CODE.start + offset)
    assert find(64, content, LINUX_X86_64, fetch, shown={CODE.start + 0x0A01}) == [(64, 80 if is_data else 72)]


def test_ranges_behave_as_sets():
    def addresses(ranges):
        return {address for start, end in ranges for address in range(start, end)}

    chance = random.Random(1)
    for _ in range(300):
        first, second = ([(at, at + chance.randrange(9)) for at in chance.sample(range(60), 6)] for _ in range(2))
        assert addresses(without(merged(first), merged(second))) == addresses(first) - addresses(second)
        assert addresses(clipped(merged(first), *second[0])) == addresses(first) & addresses(second[:1])
