"""Why a stack is not complete."""

from __future__ import annotations

from dbgplugin.model.kinds import Word
from dbgplugin.model.records import NamedTuple


class StopReason(Word):
    """Why a walk ended early. The values are the `stop` of the JSON report."""

    MAX_DEPTH = "max-depth"
    UNREADABLE_MEMORY = "unreadable-memory"
    NO_REGISTERS = "no-registers"
    NO_UNWIND_RULE = "no-unwind-rule"
    UNKNOWN_CODE = "unknown-code"
    BAD_STACK_POINTER = "bad-stack-pointer"
    UNVERIFIED_GUESS = "unverified-guess"
    NOT_IN_LOG = "not-in-log"
    FRAMES_IN_MOTION = "frames-in-motion"
    CORRUPT = "corrupt-data"
    UNSUPPORTED_JVM = "unsupported-jvm"


class Stop(NamedTuple):
    reason: StopReason
    detail: str
