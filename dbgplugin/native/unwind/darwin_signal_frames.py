"""The context that Darwin's kernel puts on the stack before it enters `_sigtramp`.

`_sigtramp` holds its address in a register that the handler may have saved anywhere, or nowhere that a table tells.
But it lies just above the trampoline's frame, and its pointers into that same stretch of stack give it away.
"""

from __future__ import annotations

from dbgplugin.arch.darwin import CONTEXT_REGISTERS
from dbgplugin.arch.darwin_signals import SIGINFO, parse_siginfo
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import Signal

_REACH = 8192  # the largest mcontext, AVX-512's, takes a third of this
_SMALLEST_MCONTEXT = 512
_UCONTEXT_WORDS = 7


def step(memory: Memory, registers: Registers) -> Registers:
    offset, numbers = CONTEXT_REGISTERS[memory.arch.name]
    _, mcontext = _find(memory, registers.sp)
    values = zip(numbers, memory.words(mcontext + offset, len(numbers)))
    return Registers.of_interrupted(memory.arch, {n: value for n, value in values if n is not None}, Via.SIGNAL)


def signal_at(memory: Memory, sp: int) -> Signal | None:
    ucontext, _ = _find(memory, sp)
    return parse_siginfo(memory.read(ucontext - SIGINFO.size, SIGINFO.size))


def _find(memory: Memory, sp: int) -> tuple[int, int]:
    """The ucontext, which follows the siginfo on both CPUs, and its mcontext."""
    for address in range(sp + SIGINFO.size, sp + _REACH, memory.word_size):
        _, entry_sp, _, _, link, size, mcontext = memory.words(address, _UCONTEXT_WORDS)
        is_near = sp <= entry_sp <= mcontext < sp + _REACH and entry_sp < address
        if is_near and link == 0 and _SMALLEST_MCONTEXT <= size < _REACH:
            return address, mcontext
    raise CorruptError(f"there is no signal context above the frame of _sigtramp at {sp:#x}")
