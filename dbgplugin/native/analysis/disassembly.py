"""An instruction as text. capstone is compiled, so a debugger brings its own disassembler."""

from __future__ import annotations

from typing import Callable, Optional

from dbgplugin.model.descriptor import Arch

LONGEST_INSTRUCTION = 15
# Takes the CPU, the bytes at the pc, and the pc, whose lowest bit is set in Thumb code. None for no instruction.
Disassembler = Callable[[Arch, bytes, int], Optional[str]]


def with_capstone(arch: Arch, code: bytes, pc: int) -> str | None:
    import capstone

    if arch.capstone is None:
        return None
    family, mode = arch.capstone
    if family == "ARM" and pc & 1:
        mode, pc = "THUMB", pc - 1
    engine = capstone.Cs(getattr(capstone, f"CS_ARCH_{family}"), getattr(capstone, f"CS_MODE_{mode}"))
    return next((f"{name} {operands}".strip() for _, _, name, operands in engine.disasm_lite(code, pc, 1)), None)
