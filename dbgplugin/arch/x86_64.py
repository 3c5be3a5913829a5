"""The x86-64 CPU, under any system."""

from __future__ import annotations

from dbgplugin.model.descriptor import Cpu

RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP = range(17)
_NAMES = ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)), "rip")

X86_64 = Cpu(
    name="x86_64",
    word_size=8,
    byte_order="<",
    register_names=dict(enumerate(_NAMES)),
    pc=RIP,
    sp=RSP,
    fp=RBP,
    link=None,
    stack_alignment=8,
    other_names="i386:x86-64(:intel)?|x86_64h",
    capstone=("X86", "64"),
)
