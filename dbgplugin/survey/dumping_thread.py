"""Chooses the registers from which to walk a thread that wrote its own minidump, or that had its exception.

The writer's own context is useless. Microsoft's dbghelp records one whose frames it then reuses, and Wine's records
none, or the exception's. But the frame of MiniDumpWriteDump stands still meanwhile, with the handlers as callers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from dbgplugin.model.errors import attempt
from dbgplugin.model.stack import Stack
from dbgplugin.model.stops import StopReason
from dbgplugin.model.target import OsThread
from dbgplugin.process.peeking import peek
from dbgplugin.process.process import Process
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.minidump import MinidumpCore

WRITERS = ("dbgcore.dll", "dbghelp.dll")
_WRITING = "MiniDumpWriteDump"
_MOST_TRIED = 8
_HANDLERS_REACH, _LARGEST_STACK = 256 << 10, 8 << 20
_STACK_IN_TEB = 8  # its top, and then its committed end

Walk = Callable[[int, Mapping[int, int]], Stack]


def choose_starts(core: Core, process: Process, walk: Walk) -> None:
    """Starts each such thread at the first context from which its walk holds. The last resort is the exception's."""
    assert isinstance(core, MinidumpCore)
    for thread in islice((one for one in core.threads() if one.raised_at or one.writes_dump), _MOST_TRIED):
        held = (start for start in _starts(core, process, thread) if _holds(walk(thread.tid, start), thread))
        if start := next(held, core.fault_context if thread.raised_at else None):
            core.start_at(thread.tid, start)


def _starts(core: MinidumpCore, process: Process, thread: OsThread) -> Iterator[Mapping[int, int]]:
    arch, own = core.arch, attempt(lambda: core.registers(thread.tid))
    for pc, sp in islice(_calls_from_writer(core, process, thread), _MOST_TRIED):
        yield {arch.pc: pc, arch.sp: sp}
    if own and (own[arch.pc], own[arch.sp]) != thread.raised_at:
        yield own


def _holds(stack: Stack, thread: OsThread) -> bool:
    """Whether a walk leads without a gap to the exception's very frame, or, where there is none, to the stack's end."""
    if thread.raised_at is None:
        return not stack.gaps and (stack.stop is None or stack.stop.reason is StopReason.MAX_DEPTH)
    sure = stack.frames[: min(stack.gaps, default=None)]
    return any((frame.registers.pc, frame.registers.sp) == thread.raised_at for frame in sure)


def _calls_from_writer(core: MinidumpCore, process: Process, thread: OsThread) -> Iterator[tuple[int, int]]:
    """Yields each return address into MiniDumpWriteDump on a thread's stack with its sp, the outermost first."""
    modules = [module for module in process.modules if module.name.lower() in WRITERS]
    if not modules or thread.tid not in core.listed:
        return
    _, teb, (low, size, _), _ = core.listed[thread.tid]
    high, low = attempt(lambda: process.memory.words(teb + _STACK_IN_TEB, 2)) or (low + size, low)
    if thread.raised_at:
        high = min(high, thread.raised_at[1])
    low = max(low, high - (_HANDLERS_REACH if thread.raised_at else _LARGEST_STACK))
    for start, data in reversed(list(peek(process, low & -8, high & -8))):
        words = process.memory.layout(f"{len(data) // 8}P").unpack_from(data)
        found = [(at, one) for one in modules for at, word in enumerate(words) if one.start < word < one.end]
        for at, module in sorted(found, key=lambda pair: -pair[0]):
            if (symbol := module.symbol_at(words[at] - 1)) and symbol.name == _WRITING:
                yield words[at], start + 8 * (at + 1)
