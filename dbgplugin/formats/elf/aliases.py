"""Writes an ELF file that holds only symbols, which give addresses one more name."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from dbgplugin.formats.elf.headers import EM_ARM
from dbgplugin.model.descriptor import Arch

TEXT = range(0x100, 0x110)  # the file's one section, which lies where no process has code

_SECTION_NAMES = b"\0.text\0.symtab\0.strtab\0"
_GLOBAL_FUNCTION, _ALLOC_AND_EXECUTE = 0x12, 6
_EXECUTABLE, _SYMTAB, _STRTAB, _NOBITS = 2, 2, 3, 8
_FLAGS = {EM_ARM: 0x5000000, 21: 2}  # the version of the ABI, on ARM and ppc64le


def alias_file(arch: Arch, name: str, addresses: Sequence[int]) -> bytes:
    """Names each address. None lies in the file's section, so a debugger never calls an address by this name."""
    is_wide, machine = arch.word_size == 8, arch.elf_machine or 0

    def pack(codes: str, *values: int | bytes) -> bytes:
        return struct.pack(arch.byte_order + codes.replace("P", "Q" if is_wide else "I"), *values)

    def symbol(address: int) -> bytes:
        at, rest = len(_SECTION_NAMES), (_GLOBAL_FUNCTION, 0, 1)
        return pack("IBBHPP", at, *rest, address, 0) if is_wide else pack("IPPBBH", at, address, 0, *rest)

    def section(title: bytes, *fields: int) -> bytes:
        return pack("IIPPPPIIPP", _SECTION_NAMES.index(title), *fields)

    header_size, section_size, symbol_size = (64, 64, 24) if is_wide else (52, 40, 16)
    symbols = bytes(symbol_size) + b"".join(map(symbol, addresses))
    names, start = _SECTION_NAMES + name.encode() + b"\0", header_size + 4 * section_size
    identity = b"\x7fELF" + bytes([2 if is_wide else 1, 1 if arch.byte_order == "<" else 2, 1])
    return b"".join(
        [
            pack("16sHHI", identity, _EXECUTABLE, machine, 1),
            pack("PPPI6H", 0, 0, header_size, _FLAGS.get(machine, 0), header_size, 0, 0, section_size, 4, 3),
            bytes(section_size),
            section(b".text", _NOBITS, _ALLOC_AND_EXECUTE, TEXT.start, 0, len(TEXT), 0, 0, 1, 0),
            section(b".symtab", _SYMTAB, 0, 0, start, len(symbols), 3, 1, arch.word_size, symbol_size),
            section(b".strtab", _STRTAB, 0, 0, start + len(symbols), len(names), 0, 0, 1, 0),
            symbols,
            names,
        ]
    )
