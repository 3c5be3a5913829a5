"""Little-endian 64-bit POWER under Linux (the ELFv2 ABI)."""

from __future__ import annotations

from dbgplugin.model.descriptor import Arch, BackChain, RegisterBlock, SignalLayout

SP, LR, CTR, PC = 1, 65, 66, 67
BACK_CHAIN = 68  # the word at sp, which does the work of a frame pointer
_PT_REGS = (*range(32), PC, None, None, CTR, LR)

LINUX_PPC64LE = Arch(
    name="ppc64le",
    os="linux",
    word_size=8,
    byte_order="<",
    register_names={**{n: f"r{n}" for n in range(32)}, LR: "lr", CTR: "ctr", PC: "pc"},
    pc=PC,
    sp=SP,
    fp=BACK_CHAIN,
    link=LR,
    callee_saved=frozenset(range(14, 32)),
    stack_alignment=16,
    code_pointer_mask=(1 << 64) - 1,
    frame_link=BackChain(return_address=16),
    other_names="powerpc:common64|powerpc64le",
    signal_frame=SignalLayout(
        trampolines=(bytes.fromhex("80002138 ac000038 02000044"),),  # addi r1, r1, 128; li r0, 172; sc
        system_call_size=0,  # sp has moved by then, so the offsets hold only at the first instruction
        registers=RegisterBlock(128 + 232, _PT_REGS),
        info_offset=0,
        info_varies=True,
        emulated=SignalLayout(
            trampolines=(bytes.fromhex("ac000038 02000044"),),  # li r0, 172; sc
            system_call_size=4,
            registers=RegisterBlock(144 + 232, _PT_REGS),
            info_offset=1896,
        ),
    ),
    thread_exits=(bytes.fromhex("180041e8 01000038 02000044"),),  # ld r2, 24(r1); li r0, 1; sc
    elf_machine=21,
    prstatus=RegisterBlock(112, _PT_REGS),
)
