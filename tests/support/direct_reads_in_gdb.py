"""A gdb script. qemu's stub takes a millisecond for each page, but qemu-user keeps its guest's memory at the
guest's own addresses, so a long run reads it from the emulator. Registers and steps still go through the stub."""

import os
import sys
from pathlib import Path

import gdb

sys.path.append(str(Path(__file__).parents[2]))
from dbgplugin.targets.gdb.target import GdbTarget

through_the_stub = GdbTarget.read
emulator, guest_base = globals()["emulator"], globals()["guest_base"]
memory = os.open(f"/proc/{emulator}/mem", os.O_RDONLY)
sp = int(gdb.parse_and_eval("$sp"))
assert os.pread(memory, 256, guest_base + sp) == bytes(gdb.selected_inferior().read_memory(sp, 256))


def read(target, address, size):
    try:
        data = os.pread(memory, size, guest_base + address)
    except (OSError, OverflowError):
        data = b""
    return data if len(data) == size else through_the_stub(target, address, size)


GdbTarget.read = read
