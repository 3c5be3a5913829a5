"""32-bit x86 under Linux."""

from __future__ import annotations

from dbgplugin.model.descriptor import (
    Arch,
    CloneCall,
    Cpu,
    FaultRecord,
    FrameLink,
    RegisterBlock,
    SignalLayout,
    System,
    SystemCall,
)

EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, EIP = range(9)
_CONTEXT = (None, None, None, None, EDI, ESI, EBP, ESP, EBX, EDX, ECX, EAX, None, None, EIP)
_TRAPS = {
    0: "SIGFPE",
    6: "SIGILL",
    12: "SIGBUS",
    13: "SIGSEGV",
    14: "SIGSEGV",
    16: "SIGFPE",
    17: "SIGBUS",
    19: "SIGFPE",
}


def _signal_frame(trampoline: str, context: int, info: int | None, plain: SignalLayout | None = None) -> SignalLayout:
    fault = FaultRecord(
        context + 64, 1 << 16, context + 48, _TRAPS, context + 84, address_trap=14, error_offset=context + 52
    )
    # The plain trampoline pops a word, so its offsets hold only at the first instruction.
    system_call_size = 2 if plain else 0
    registers = RegisterBlock(context, _CONTEXT)
    return SignalLayout((bytes.fromhex(trampoline),), system_call_size, registers, info, fault, plain=plain)


I386 = Cpu(
    name="i386",
    word_size=4,
    byte_order="<",
    register_names=dict(enumerate(("eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"))),
    pc=EIP,
    sp=ESP,
    fp=EBP,
    link=None,
    stack_alignment=4,
    other_names="i[3-6]86(:intel)?",
    capstone=("X86", "32"),
)

_LINUX = System(
    os="linux",
    callee_saved=frozenset({EBX, EBP, ESI, EDI}),
    code_pointer_mask=(1 << 32) - 1,
    frame_link=FrameLink(saved_fp=0, return_address=4, caller_sp=8),
    # mov $173, %eax; int $0x80, and pop %eax; mov $119, %eax; int $0x80
    signal_frame=_signal_frame("b8ad000000 cd80", 160, 12, _signal_frame("58 b877000000 cd80", 4, None)),
    # mov $120 or $435, %eax; int $0x80
    clone=CloneCall((bytes.fromhex("b878000000 cd80"), bytes.fromhex("b8b3010000 cd80")), EAX),
    system_call=SystemCall((bytes.fromhex("cd80"),), (EBX, ECX, EDX, ESI)),
    elf_machine=3,
    prstatus=RegisterBlock(72, (EBX, ECX, EDX, ESI, EDI, EBP, EAX, *[None] * 5, EIP, None, None, ESP)),
)
LINUX_I386 = Arch(I386, _LINUX)
