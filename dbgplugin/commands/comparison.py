"""Aligns our stacks with a debugger's own backtraces."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from dbgplugin.model.comparison import Alignment, Backtrace
from dbgplugin.model.errors import TargetError
from dbgplugin.model.options import Mode
from dbgplugin.model.stack import Stack
from dbgplugin.survey.comparison import compare
from dbgplugin.survey.session import Session

# A debugger that has lost its way takes every word of the stack for a frame, so it may have many more than we do.
MAX_EXTRA_FRAMES = 10_000


def frame_limits(stacks: Iterable[Stack]) -> dict[int, int]:
    """Says how many frames to ask the debugger for, by thread id."""
    return {stack.tid: 2 * len(stack.frames) + MAX_EXTRA_FRAMES for stack in stacks if stack.tid is not None}


def alignments(
    session: Session, stacks: Iterable[Stack], mode: str, debugger: str, backtraces: Mapping[int, Backtrace]
) -> dict[int, Alignment]:
    def is_code(pc: int) -> bool:
        try:
            return bool(session.process.modules.at(pc) or (session.jvm and session.jvm.code.blob_at(pc)))
        except TargetError:
            return True

    return {
        stack.tid: compare(debugger, stack, backtraces[stack.tid], is_code, interleaved=mode == Mode.MIXED)
        for stack in stacks
        if stack.tid is not None and stack.tid in backtraces
    }
