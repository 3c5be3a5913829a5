"""An instruction as text. capstone is compiled, so a debugger brings its own disassembler."""

from __future__ import annotations

from typing import Callable, Optional

from dbgplugin.model.descriptor import Arch

LONGEST_INSTRUCTION = 15
# Takes the CPU, the bytes at the pc, and the pc, whose lowest bit is set in Thumb code. None for no instruction.
Disassembler = Callable[[Arch, bytes, int], Optional[str]]
_CAPSTONE = {
    "x86_64": ("X86", "64"),
    "i386": ("X86", "32"),
    "aarch64": ("ARM64", "ARM"),
    "arm": ("ARM", "ARM"),
    "ppc64le": ("PPC", "64"),
    "s390x": ("SYSZ", "BIG_ENDIAN"),
    "mips64el": ("MIPS", "MIPS64"),
}


def with_capstone(arch: Arch, code: bytes, pc: int) -> str | None:
    import capstone

    family, mode = _CAPSTONE[arch.name]
    if family == "ARM" and pc & 1:
        mode, pc = "THUMB", pc - 1
    engine = capstone.Cs(getattr(capstone, f"CS_ARCH_{family}"), getattr(capstone, f"CS_MODE_{mode}"))
    return next((f"{name} {operands}".strip() for _, _, name, operands in engine.disasm_lite(code, pc, 1)), None)
