"""A snapshot as XNU's `coredump` writes one: no ids, no list of images, and the one note after all memory."""

import struct

from tests.support.darwin import jdks
from tests.support.darwin.snapshot import CPU_TYPES
from tests.support.tools import run

_MH_CORE, _MH_DYLINKER, _LC_THREAD, _LC_ID_DYLINKER, _LC_SEGMENT_64, _LC_NOTE = 4, 7, 0x4, 0xF, 0x19, 0x31
_HEAP, _PAGE, _CACHE_SLIDE = 0x6000_0000_0000, 1 << 14, 0x4C_0000


def write_kernel_core(snapshot, path, dyld_in_cache=False, has_list=True, is_skipped=lambda address: False):
    """The emulator's loader keeps no list in the process, so this adds the one that dyld would have made.

    A region that `is_skipped` is listed without its bytes, as arm64's `coredumpok` has it.
    """
    run("cp", "--sparse=always", snapshot.memory_file, path)
    loads = [[part["address"], part["size"], part["offset"], part["rights"]] for part in snapshot.ranges]
    dyld = next(image for image in snapshot.images if image["path"] == "/usr/lib/dyld")
    images = [image for image in snapshot.images if image is not dyld]
    with path.open("r+b") as core:

        def write(address, data):
            core.seek(next(offset + address - at for at, size, offset, _ in loads if 0 <= address - at < size))
            core.write(data)

        def append(address, data, rights):
            loads.append([address, len(data), core.seek(0, 2), rights])
            core.write(data)

        names_at, rows, names = _HEAP + 24 * len(images), b"", b""
        for image in images:
            rows += struct.pack("<QQ8x", image["start"], names_at + len(names))
            names += image["path"].encode() + b"\0"
        append(_HEAP, (rows + names).ljust(_PAGE, b"\0"), 3)
        infos = jdks.sections(snapshot.dyld_file)["__all_image_info"][0] + dyld["slide"]
        write(infos, struct.pack("<IIQ16xQ64xQ", 15, len(images), _HEAP * has_list, dyld["start"], infos))
        # LLVM's linker cannot make a dynamic linker, so the stand-in was linked as a library.
        name = dyld["start"] + snapshot.read(dyld["start"], 4096).index(snapshot.dyld_file.encode())
        write(dyld["start"] + 12, struct.pack("<I", _MH_DYLINKER))
        write(name - 24, struct.pack("<I", _LC_ID_DYLINKER))
        write(name, b"/usr/lib/dyld\0")
        if dyld_in_cache:  # then it begins no mapping: the cache's own header does
            text = next(load for load in loads if load[0] == dyld["start"])
            loads.remove(text)
            core.seek(text[2])
            start, code = text[0] - _PAGE, core.read(text[1])
            linked = text[0] - _CACHE_SLIDE, start - _CACHE_SLIDE
            header = struct.pack("<16sI100xQ384xQ", b"dyld_v1  arm64e", 512, *linked)
            append(start, header.ljust(_PAGE, b"\0") + code, text[3])

        commands = [
            struct.pack(
                "<II16x4QII8x", _LC_SEGMENT_64, 72, address, size, offset, 0 if is_skipped(address) else size, 7, rights
            )
            for address, size, offset, rights in sorted(loads)
        ]
        commands.append(struct.pack("<II16sQQ", _LC_NOTE, 40, b"addrable bits", core.seek(0, 2), 16))
        core.write(struct.pack("<II8x", 3, 47))
        commands += [_thread(snapshot.cpu, list(values.values())) for values in snapshot.threads.values()]
        table = b"".join(commands)
        core.seek(0)
        core.write(struct.pack("<6I8x", 0xFEEDFACF, *CPU_TYPES[snapshot.cpu], _MH_CORE, len(commands), len(table)))
        core.write(table)
    return path


def _thread(cpu, values):
    def state(flavor, words, data=b""):
        return struct.pack("<II", flavor, words) + data.ljust(4 * words, b"\0")

    general = struct.pack(f"<{len(values)}Q", *values)
    if cpu == "arm64":
        states = state(6, 68, general) + state(7, 4)
    else:  # general, floating-point and exception state, each inside a kind that fits both word sizes
        states = state(7, 44, state(4, 42, general)) + state(8, 133, state(5, 131)) + state(9, 6, state(6, 4))
    return struct.pack("<II", _LC_THREAD, 8 + len(states)) + states
