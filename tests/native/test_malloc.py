"""glibc's own malloc, in a child that only allocates and frees, says which blocks are free."""

import platform
import random
import struct
import subprocess

import pytest

from dbgplugin import arch
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.native.runtime.malloc import block_with_link, is_free, is_link_of
from tests.support.tools import run

PROGRAM = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
enum { COUNT = 400 };
void *work(void *unused) {
    static char *blocks[COUNT];
    static int sizes[COUNT];
    puts("START");
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = malloc(sizes[i] = LEAST + rand() % SPAN);
        for (int at = 0; at < sizes[i]; at++) blocks[i][at] = i % 3 ? rand() : 0;
    }
    for (int i = 0; i < COUNT; i++) {
        int frees = rand() % 2 && i < COUNT - 1;
        printf("%lu %d\n", (unsigned long) blocks[i], frees);
        if (frees) free(blocks[i]);
    }
    puts("END");
    fflush(stdout);
    _exit(read(0, sizes, 1) < 0); /* getchar would allocate, and so sort the bins as they are read */
}
int main(void) { /* Java code never runs on the first thread */
    pthread_t thread;
    pthread_create(&thread, 0, work, 0);
    return pthread_join(thread, 0);
}
"""


@pytest.mark.parametrize(("least", "span"), [(130, 3000), (1, 120)], ids=["large", "small"])
def test_no_live_block_is_free_and_nearly_every_freed_one_is(least, span, tmp_path):
    (tmp_path / "blocks.c").write_text(PROGRAM)
    run("cc", "-pthread", f"-DLEAST={least}", f"-DSPAN={span}", tmp_path / "blocks.c", "-o", tmp_path / "blocks")
    with subprocess.Popen([tmp_path / "blocks"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        rows = [tuple(map(int, line.split())) for line in [*iter(child.stdout.readline, "END\n")][1:]]
        with open(f"/proc/{child.pid}/mem", "rb", buffering=0) as file:

            def fetch(address, size):
                try:
                    file.seek(address)
                    return file.read(size)
                except (OSError, OverflowError):
                    raise ReadError.at(address) from None

            memory = Memory(arch.by_name(platform.machine()), fetch)
            verdicts = [(is_free(memory, block), bool(freed)) for block, freed in rows]
    assert (True, False) not in verdicts
    assert verdicts.count((False, True)) < verdicts.count((True, True)) / 10


def test_a_link_is_told_from_other_bad_pointers():
    block, following = 0x7F47E8095FD0, 0x7F47E8012340
    for link in (block >> 12, block >> 12 ^ following):
        assert block_with_link(link, [0x7F47ED7FE870 ^ 1 << 40, block]) == block
        assert block_with_link(link + 0x10, [block]) == block
    draw = random.Random(1)
    others = [following, block + (1 << 30), *(draw.getrandbits(47) for _ in range(5000))]
    assert [pointer for pointer in others if block_with_link(pointer, [block])] == []


@pytest.mark.parametrize(("size", "is_link"), [(0x35, True), (0x45, False)])
def test_a_link_into_another_arena_must_lead_to_a_block_of_the_same_size(size, is_link):
    block, following = 0x7F47E8095FD0, 0x7F4704012340
    words = {block - 8: 0x35, block: block >> 12 ^ following, following - 8: size}

    def fetch(address, size):
        return b"".join(struct.pack("<Q", words.get(at, 0)) for at in range(address, address + size, 8))

    assert is_link_of(Memory(arch.by_name("x86_64"), fetch), words[block] + 8, block) is is_link
