# What Microsoft's tools make and ours don't. The unwind data is spelled out, since assemblers lack some of it.
    .intel_syntax noprefix
    .macro function name
    .p2align 4, 0xcc
    .globl \name
    .def \name; .scl 2; .type 32; .endef
\name:
    .endm

    .text
    function shrink_wrapped             # saves into its caller's home space, and has chained parts
    mov [rsp + 8], rbx
    push rdi
    sub rsp, 32
    mov ebx, 1
    mov edi, 2
.Lsecond:
    mov [rsp + 56], rsi
    mov esi, 3
    call without_entry
    jmp .Lapart
.Lback:
    mov rsi, [rsp + 56]
.Lthird:
    mov rbx, [rsp + 48]
    add rsp, 32
    pop rdi
.Lreturn:                               # the epilogue goes on in another entry
    ret
.Lshrink_end:

    function far_saves                  # a frame register that is not rbp, and 32-bit offsets
    push r13
    sub rsp, 0x90000
    lea r13, [rsp + 0x20]
    mov [rsp + 0x88000], r12
    movups [rsp + 0x80000], xmm6
.Lfar_body:
    mov r12d, 4
    sub rsp, 64
    call shrink_wrapped
    mov r12, [r13 + 0x88000 - 0x20]
    lea rsp, [r13 + 0x90000 - 0x20]
    pop r13
    ret
.Lfar_end:

    function listed_epilogues           # version 2, whose list alone shows that the first jump leaves
    sub rsp, 40
    lea rax, [rip + without_entry]
    test ecx, ecx
    jz 1f
    add rsp, 40
.Lfirst_epilogue:
    jmp rax
1:  call rax
    add rsp, 40
    rep ret
.Llisted_end:

    function by_hand
    sub rsp, 40
    call far_saves
    mov ecx, 1
    call listed_epilogues
    xor ecx, ecx
    call listed_epilogues
    call against_the_rules
    add rsp, 40
    ret
.Lby_hand_end:

.Lapart:                                # a part of shrink_wrapped that lies elsewhere, with no codes of its own
    call without_entry
    jmp .Lback
.Lapart_end:

    function machine_frame              # as where the kernel calls back; it is never run
    sub rsp, 24
    call without_entry
    int3
.Lmachine_end:

    function without_entry
    xor eax, eax
    ret

    function against_the_rules          # it has no entry either, and leaves a stale return address at sp
    lea rax, [rip + .Lback - 5]
    push rax
    push rbx
    mov ebx, 5
    pop rbx
    pop rax
    ret

    .section .xdata, "dr"
    .p2align 2
.Lshrink_info:
    .byte 1, 10, 4, 0,  10, 0x34, 6, 0,  10, 0x32,  6, 0x70
.Lsecond_info:
    .byte 0x21, 5, 2, 0,  5, 0x64, 7, 0
    .rva shrink_wrapped, .Lsecond, .Lshrink_info
.Lthird_info:
    .byte 0x21, 0, 0, 0
    .rva shrink_wrapped, .Lsecond, .Lshrink_info
.Lfar_info:
    .byte 1, .Lfar_body - far_saves, 11, 0x2d,  30, 0x69, 0, 0, 8, 0,  22, 0xc5, 0, 0x80, 8, 0,  14, 0x03
    .byte 9, 0x11, 0, 0, 9, 0,  2, 0xd0,  0, 0
.Llisted_info:
    .byte 2, 4, 3, 0,  2, 0x16,  .Llisted_end - .Lfirst_epilogue, 0x06,  4, 0x42,  0, 0
.Lby_hand_info:
    .byte 1, 4, 1, 0,  4, 0x42,  0, 0
.Lmachine_info:
    .byte 1, 4, 2, 0,  4, 0x22,  0, 0x1a
.Lsecond_entry:
    .rva .Lsecond, .Lthird, .Lsecond_info

    .section .pdata, "dr"
    .rva shrink_wrapped, .Lsecond, .Lshrink_info
    .rva .Lsecond, .Lthird, .Lsecond_info
    .rva .Lthird, .Lreturn, .Lthird_info
    .rva .Lreturn, .Lshrink_end, .Lthird_info
    .rva far_saves, .Lfar_end, .Lfar_info
    .rva listed_epilogues, .Llisted_end, .Llisted_info
    .rva by_hand, .Lby_hand_end, .Lby_hand_info
    .rva .Lapart, .Lapart_end, .Lsecond_entry + 1
    .rva machine_frame, .Lmachine_end, .Lmachine_info

    .section .drectve
    .ascii " -export:shrink_wrapped -export:machine_frame"
