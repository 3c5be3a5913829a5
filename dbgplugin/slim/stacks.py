"""The live part of each thread's stack. Past its first frame lie thread-local data, arguments and the environment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import zip_longest

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind
from dbgplugin.model.stack import Stack
from dbgplugin.survey.session import Session

MAX_UNWALKED_STACK = 8 << 20
_RED_ZONE = 288  # the largest of any ABI
_FIRST_FRAME = 64
_SIGNAL_FRAME = 1024
_LARGE_FRAME = 1 << 16
_LARGEST_GUARD = 1 << 16
_ALIKE = 4
_WORTH_SAMPLING = 100  # threads
_AT_RANDOM = 25  # lies just below the first thread's arguments and environment


def sample_of(stacks: Sequence[Stack]) -> frozenset[int] | None:
    """Picks a few threads with each distinct stack. None stands for all, where that would save little."""
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for stack in stacks:
        if stack.tid is not None:
            shared = None if stack.shared_from is None else stack.frames[-1]  # it stands for all that came with it
            alike[(stack.stop, shared, *[frame.site for frame in stack.own_frames])].append(stack.tid)
    sample = frozenset(tid for tids in alike.values() for tid in tids[:_ALIKE])
    return sample if sum(map(len, alike.values())) - len(sample) > _WORTH_SAMPLING else None


def live_ranges(session: Session, stack: Stack, auxv: Mapping[int, int]) -> Iterator[tuple[int, int]]:
    """Gives the memory of a stack's frames, which may also lie on a stack that the program allocated."""
    # The rest of a stack that shares another's frames was read whole, to compare the two.
    known, frames = range(0), stack.own_frames
    for frame, caller in zip_longest(frames, frames[1:]):
        sp = frame.registers.sp
        if sp not in known:
            known = _known_stack(session, sp, auxv) or range(0)
        if sp not in known and frame.is_java:
            continue
        if caller and (caller.registers.sp in known or 0 <= caller.registers.sp - sp <= _LARGE_FRAME):
            end = caller.registers.sp
        elif frame.site.kind == Kind.SIGNAL:
            end = sp + _SIGNAL_FRAME
        else:
            # Where our walk fell short, a debugger or a later release may get further.
            end = min(sp + (_FIRST_FRAME if stack.complete else MAX_UNWALKED_STACK), known.stop)
        yield max(sp - _RED_ZONE * frame.registers.interrupted, known.start), end


def _known_stack(session: Session, sp: int, auxv: Mapping[int, int]) -> range | None:
    jvm, process = session.jvm, session.process
    mapping = process.mapping_at(sp)
    if mapping is None:
        return None
    if sp < auxv.get(_AT_RANDOM, 0) < mapping.end:
        return range(mapping.start, auxv[_AT_RANDOM])
    if jvm and (thread := attempt(lambda: jvm.threads.holding(sp))):
        return range(thread.stack_low, thread.stack_high)
    guard = process.mapping_at(mapping.start - 1)
    has_guard = guard and guard.path is None and guard.end - guard.start <= _LARGEST_GUARD
    return range(mapping.start, mapping.end) if has_guard and mapping.end - sp <= MAX_UNWALKED_STACK else None
