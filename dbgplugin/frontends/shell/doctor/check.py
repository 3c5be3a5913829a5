"""The outcome of a check, and the one way in which checks run a program."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable

from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.model.records import NamedTuple

TIMEOUT_SECONDS = 120  # a Mac may first ask for a password


class Check(NamedTuple):
    subject: str
    passed: bool | None  # None if it could not be tried, or does not apply
    finding: str
    fix: str = ""


def checked(subject: str, examine: Callable[[], str]) -> Check:
    """Runs a check that gives what it found, or raises what is wrong and its fix."""
    try:
        return Check(subject, True, examine())
    except JstackWalkError as error:
        return Check(subject, False, error.cause, error.next_step)


def output_of(*command: str, fix: str, folder: str | None = None) -> tuple[str, str]:
    """Gives a program's output and errors, whatever its status. `fix` is for when it does not run or end."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_SECONDS, cwd=folder
        )
    except OSError as error:
        raise InputError(f"{command[0]} does not run: {error.strerror}", fix) from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{command[0]} did not finish in {TIMEOUT_SECONDS} s", fix) from None
    return os.fsdecode(done.stdout), os.fsdecode(done.stderr)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].rstrip(".") or "it said nothing"
