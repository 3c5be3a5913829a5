"""x86-64 under Linux."""

from __future__ import annotations

from dbgplugin.arch.x86_64 import (
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RAX,
    RBP,
    RBX,
    RCX,
    RDI,
    RDX,
    RIP,
    RSI,
    RSP,
    X86_64,
)
from dbgplugin.model.descriptor import (
    Arch,
    CloneCall,
    FaultRecord,
    FrameLink,
    RegisterBlock,
    SignalLayout,
    System,
    SystemCall,
)

_LINUX = System(
    os="linux",
    callee_saved=frozenset({RBX, RBP, R12, R13, R14, R15}),
    arguments=(RDI, RSI, RDX, RCX),
    code_pointer_mask=(1 << 64) - 1,
    frame_link=FrameLink(saved_fp=0, return_address=8, caller_sp=16),
    signal_frame=SignalLayout(
        # mov $15, %rax (or %eax); syscall
        trampolines=(bytes.fromhex("48c7c00f000000 0f05"), bytes.fromhex("b80f000000 0f05")),
        system_call_size=2,
        registers=RegisterBlock(40, (*range(R8, RIP), RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP)),
        info_offset=304,
        fault=FaultRecord(
            flags_offset=176,
            fault_flag=1 << 16,  # the resume flag
            trap_offset=200,
            signals={0: "SIGFPE", 6: "SIGILL", 12: "SIGBUS", 13: "SIGSEGV", 14: "SIGSEGV", 17: "SIGBUS", 19: "SIGFPE"},
            address_offset=216,
            address_trap=14,
            error_offset=192,
        ),
    ),
    # mov %eax, %edi; xor %eax, %eax; mov $60, %al; syscall, as in musl
    thread_exits=(bytes.fromhex("89c7 31c0 b03c 0f05"),),
    # mov $56 or $435, %eax; syscall
    clone=CloneCall((bytes.fromhex("b838000000 0f05"), bytes.fromhex("b8b3010000 0f05")), RAX),
    system_call=SystemCall((bytes.fromhex("0f05"),), (RDI, RSI, RDX, R10)),
    elf_machine=62,
    prstatus=RegisterBlock(
        112, (R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI, None, RIP, None, None, RSP)
    ),
)
LINUX_X86_64 = Arch(X86_64, _LINUX)
