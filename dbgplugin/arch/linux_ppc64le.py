"""Little-endian 64-bit POWER under Linux (the ELFv2 ABI)."""

from __future__ import annotations

from collections.abc import Mapping

from dbgplugin.model.descriptor import Arch, BackChain, Cpu, RegisterBlock, SignalLayout, System, SystemCall, Traps

SP, LR, CTR, PC = 1, 65, 66, 67
BACK_CHAIN = 68  # the word at sp, which does the work of a frame pointer
_PT_REGS = (*range(32), PC, None, None, CTR, LR)
_TRAP_BITS = {2: 64, 3: 32, (31, 68): 64, (31, 4): 32}  # tdi, twi, td and tw


def _takes_trap(word: int, values: Mapping[int, int]) -> bool:
    opcode = word >> 26
    bits = _TRAP_BITS.get((opcode, word >> 1 & 0x3FF) if opcode == 31 else opcode)
    left = values.get(word >> 16 & 31)
    right = values.get(word >> 11 & 31) if opcode == 31 else (word & 0x7FFF) - (word & 0x8000)
    if bits is None or left is None or right is None:
        return False
    left, right, sign = left % (1 << bits), right % (1 << bits), 1 << bits - 1
    outcomes = left > right, left < right, left == right, left ^ sign > right ^ sign, left ^ sign < right ^ sign
    return any(holds and word >> 21 + bit & 1 for bit, holds in enumerate(outcomes))


PPC64LE = Cpu(
    name="ppc64le",
    word_size=8,
    byte_order="<",
    register_names={**{n: f"r{n}" for n in range(32)}, LR: "lr", CTR: "ctr", PC: "pc"},
    pc=PC,
    sp=SP,
    fp=BACK_CHAIN,
    link=LR,
    stack_alignment=16,
    other_names="powerpc:common64|powerpc64le",
    capstone=("PPC", "64"),
)

_LINUX = System(
    os="linux",
    callee_saved=frozenset(range(14, 32)),
    arguments=(3, 4, 5, 6),
    code_pointer_mask=(1 << 64) - 1,
    frame_link=BackChain(return_address=16),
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
    system_call=SystemCall((bytes.fromhex("02000044"), bytes.fromhex("01000044")), (3, 4, 5, 6)),
    elf_machine=21,
    prstatus=RegisterBlock(112, _PT_REGS),
    traps=Traps("SIGTRAP", _takes_trap),
)
LINUX_PPC64LE = Arch(PPC64LE, _LINUX)
