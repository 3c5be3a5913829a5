"""The AArch64 CPU, under any system."""

from __future__ import annotations

from dbgplugin.model.descriptor import Cpu

FP, LR, SP, PC = 29, 30, 31, 32

AARCH64 = Cpu(
    name="aarch64",
    word_size=8,
    byte_order="<",
    register_names={**{n: f"x{n}" for n in range(SP)}, SP: "sp", PC: "pc"},
    pc=PC,
    sp=SP,
    fp=FP,
    link=LR,
    stack_alignment=16,
    other_names="arm64e?",
    capstone=("ARM64", "ARM"),
)
