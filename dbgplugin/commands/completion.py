"""Completes the command inside a debugger, from what its parser accepts."""

from __future__ import annotations

import argparse
import glob
import os
import shlex
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from dbgplugin.commands.parser import debugger_parser
from dbgplugin.model.options import WalkOptions

if TYPE_CHECKING:
    from dbgplugin.walk.session import Session


def complete(command: str, line: str, threads: Callable[[], Iterable[str]]) -> list[str] | None:
    """The words that may stand in place of the line's last one; None for an expression, which is the debugger's."""
    before, _, last = line.rpartition(" ")
    words = before.split()
    actions = debugger_parser(command)._actions
    options = {spelling: action for action in actions for spelling in action.option_strings}
    commands = next(action.choices for action in actions if isinstance(action, argparse._SubParsersAction))
    option = options.get(words[-1]) if words else None
    candidates: Iterable[str]
    if words[:1] == ["pc"]:
        return None
    if words and words[0] in commands:
        candidates = ("on", "off") if len(words) == 1 else ()
    elif option is None or option.nargs == 0:
        candidates = [*(spelling for spelling in options if spelling.startswith("--")), *(() if words else commands)]
    elif option.metavar in ("FILE", "DIR"):
        paths = glob.glob(glob.escape(last) + "*")
        candidates = [
            path + "/" * os.path.isdir(path) for path in paths if option.metavar == "FILE" or os.path.isdir(path)
        ]
    elif option.dest == "thread":
        return sorted({shlex.quote(name) for name in threads() if name.isprintable() and name.startswith(last)})
    else:
        candidates = option.choices or ()
    return sorted(candidate for candidate in candidates if candidate.startswith(last))


def thread_names(session: Session) -> list[str]:
    return [stack.name for stack in session.walk(WalkOptions(max_depth=1)).threads]
