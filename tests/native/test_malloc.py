"""glibc's own malloc, in a child that only allocates and frees, says which blocks are free."""

import platform
import random
import subprocess

from dbgplugin import arch
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.native.runtime.malloc import block_with_link, is_free
from tests.support.tools import run

PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
enum { COUNT = 400 };
int main(void) {
    static char *blocks[COUNT];
    static int sizes[COUNT];
    puts("START");
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = malloc(sizes[i] = 130 + rand() % 3000);
        for (int at = 0; at < sizes[i]; at++) blocks[i][at] = i % 3 ? rand() : 0;
    }
    for (int i = 0; i < COUNT; i++) {
        int frees = rand() % 2 && i < COUNT - 1;
        printf("%lu %d\n", (unsigned long) blocks[i], frees);
        if (frees) free(blocks[i]);
    }
    puts("END");
    fflush(stdout);
    return read(0, sizes, 1) < 0; /* getchar would allocate, and so sort the bins as they are read */
}
"""


def test_no_live_block_is_free_and_nearly_every_freed_one_is(tmp_path):
    (tmp_path / "blocks.c").write_text(PROGRAM)
    run("cc", tmp_path / "blocks.c", "-o", tmp_path / "blocks")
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
