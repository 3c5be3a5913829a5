"""Errors that are meant for a user: each says what happened and, where it can, what to do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from dbgplugin.model.stops import Stop, StopReason

_T = TypeVar("_T")


class JstackWalkError(Exception):
    """Base of every error that this package raises on purpose."""

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause}; {self.next_step}" if self.next_step else self.cause


class InputError(JstackWalkError):
    """Bad usage or unusable input: there is no report at all."""


class TargetError(JstackWalkError):
    """Something in the target cannot be read or makes no sense. It costs one stack or one detail, no more."""

    reason = StopReason.CORRUPT

    def as_stop(self) -> Stop:
        return Stop(self.reason, str(self))


class ReadError(TargetError):
    """The target does not hold these bytes."""

    reason = StopReason.UNREADABLE_MEMORY

    @classmethod
    def at(cls, address: int, why: str = "", next_step: str = "") -> ReadError:
        return cls(f"cannot read memory at {address:#x}" + (f": {why}" if why else ""), next_step)


class CutOffError(ReadError):
    """A truncated or failing core once held these bytes. The process may have changed them, so no file stands in."""


class CorruptError(TargetError):
    """The bytes were read, but cannot be what they should be."""


class MissingFieldError(TargetError):
    """This JVM's VMStructs tables lack something that is needed."""

    reason = StopReason.UNSUPPORTED_JVM


class UnwindError(TargetError):
    """No rule leads from this frame to its caller."""

    reason = StopReason.NO_UNWIND_RULE


class UnknownRegisterError(UnwindError):
    """A frame's rule needs a register whose value is not known."""

    def __init__(self, cause: str, number: int) -> None:
        super().__init__(cause)
        self.number = number


def attempt(read: Callable[[], _T]) -> _T | None:
    """Runs a probe, whose failure is an answer, and gives None if it fails.

    A detail that is lost is reported instead: `Memory.or_lose`.
    """
    try:
        return read()
    except TargetError:
        return None
