"""Typed reads, which skip `read` where the page is cached, held against plain slices."""

import random
import struct

import pytest

from dbgplugin.arch import by_name
from dbgplugin.formats.files import from_bytes
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import PAGE_SIZE, Memory

pytestmark = pytest.mark.portable
DATA = bytes(random.Random(1).choices(b"\0abcdefghij\xff", k=3 * PAGE_SIZE))
NEAR_AN_EDGE = range(PAGE_SIZE - 20, PAGE_SIZE + 4)


@pytest.mark.parametrize("cpu", ["x86_64", "i386", "s390x"])
def test_a_read_is_the_same_from_the_cache_and_across_pages(cpu):
    arch = by_name(cpu)
    memory = Memory(arch, from_bytes("memory", DATA))
    readers = {"B": memory.u8, "H": memory.u16, "I": memory.u32, "i": memory.i32, "Q": memory.u64}
    for address in (*NEAR_AN_EDGE, *NEAR_AN_EDGE):
        for code, read in (*readers.items(), ("Q" if arch.word_size == 8 else "I", memory.word)):
            assert (read(address),) == struct.unpack_from(arch.byte_order + code, DATA, address)
        assert memory.unpack(memory.layout("IQ"), address) == struct.unpack_from(f"{arch.byte_order}IQ", DATA, address)
        for limit in (3, 100):
            text = DATA[address : address + limit].partition(b"\0")[0]
            assert memory.c_string(address, limit) == text.decode(errors="replace")


@pytest.mark.parametrize("address", [-8, len(DATA) - 4, 1 << 64])
def test_a_read_outside_memory_fails(address):
    memory = Memory(by_name("x86_64"), from_bytes("memory", DATA))
    memory.word(len(DATA) - 8)
    with pytest.raises(ReadError):
        memory.word(address)


def test_a_reader_that_was_made_before_the_process_ran_sees_the_change():
    data = bytearray(PAGE_SIZE)
    memory = Memory(by_name("x86_64"), lambda address, size: bytes(data[address : address + size]))
    field = memory.reader("I", 8)
    assert field(16) == field(16) == 0
    data[24] = 7
    memory.forget()
    assert field(16) == 7


def test_a_subclass_with_its_own_read_sees_every_read():
    seen = []

    class Watched(Memory):
        def read(self, address, size):
            seen.append((address, size))
            return super().read(address, size)

    memory = Watched(by_name("x86_64"), from_bytes("memory", DATA))
    memory.word(0), memory.u32(8), memory.reader("H", 4)(16), memory.unpack(memory.layout("PP"), 32)
    assert seen == [(0, 8), (8, 4), (20, 2), (32, 16)]


def test_a_page_that_is_held_in_part_is_asked_for_once():
    asked, read = [], from_bytes("memory", DATA[:100])
    memory = Memory(by_name("x86_64"), lambda address, size: asked.append(size) or read(address, size))
    assert [memory.u8(address) for address in (3, 4)] == [*DATA[3:5]] and asked == [PAGE_SIZE, 1, 1]
