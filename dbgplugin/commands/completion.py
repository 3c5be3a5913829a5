"""Completes the command inside a debugger, from what its parser accepts and what the process has."""

from __future__ import annotations

import glob
import os
import shlex
from collections.abc import Iterable, Iterator

from dbgplugin.commands import variables
from dbgplugin.commands.debugger import Debugger
from dbgplugin.commands.parser import debugger_parser
from dbgplugin.hotspot.jni import jna, natives
from dbgplugin.hotspot.jni.ids import instance_classes
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.options import FileSearch, WalkOptions


def complete(debugger: Debugger, line: str) -> list[str] | None:
    """Lists the words that may replace the line's last; None for an expression, which is the debugger's."""
    before, _, last = line.rpartition(" ")
    words, commands = before.split(), debugger_parser(debugger.command).commands
    command = commands.get(words[0]) if words else None
    actions = (command or debugger_parser(debugger.command))._actions
    options = {spelling: action for action in actions for spelling in action.option_strings if spelling[1] == "-"}
    action = options.get(words[-1]) if words else None
    if action is None or action.nargs == 0:
        action = next((action for action in actions if not action.option_strings), None) if command else None
        action = None if last.startswith("-") else action
    candidates: Iterable[str]
    if action is None:
        candidates = [*options, *(() if words else commands)]
    elif action.dest == "expression":
        found = _starting(_names(debugger, "variable", last), last) if words[0] == "print" else []
        return sorted({*found, *debugger.c_names(last)}) if found else None
    elif action.dest == "name":
        return _starting({*_names(debugger, "variable", last), *_names(debugger, "frame", last)}, last)
    elif action.metavar in ("FILE", "DIR", "PATH"):
        paths = glob.glob(glob.escape(last) + "*")
        candidates = [
            f"{path}/" if os.path.isdir(path) else path
            for path in paths
            if action.metavar != "DIR" or os.path.isdir(path)
        ]
    elif action.dest in ("thread", "frame", "method", "holder"):
        found = _starting(_names(debugger, action.dest, last), last)
        return sorted(map(shlex.quote, found)) if action.dest == "thread" else found
    else:
        candidates = action.choices or ()
    return sorted(candidate for candidate in candidates if candidate.startswith(last))


def _starting(names: Iterable[str], typed: str) -> list[str]:
    return sorted({name for name in names if name.isprintable() and name.startswith(typed)})


def _names(debugger: Debugger, what: str, typed: str) -> list[str]:
    try:
        if what == "variable":
            return variables.completions(debugger, typed)
        with debugger.stopped(FileSearch()) as session:
            if what == "thread":
                return [stack.name for stack in session.survey(WalkOptions(max_depth=1)).stacks]
            if what == "frame":
                names = [frame.site.name for frame in session.stack(debugger.selected_tid()).frames if frame.is_java]
                return ["up", "down", *names, *(".".join(name.split(".")[-2:]) for name in names if typed)]
            return list(_loaded(session.jvm, typed, methods=what == "method")) if session.jvm else []
    except JstackWalkError:
        return []


def _loaded(jvm: Jvm, typed: str, methods: bool) -> Iterator[str]:
    """Yields classes, or their methods that call C. With nothing typed it yields none, to save reading them all."""
    for klass in instance_classes(jvm) if typed else ():
        name = jvm.names.klass(klass)
        if not methods:
            yield name
            continue
        for spelling in {name, name.rpartition(".")[2]}:
            if spelling.startswith(typed) or spelling == typed.rpartition(".")[0]:
                found = jvm.methods.of(klass) if jna.is_library(jvm, klass) else natives.declared(jvm, klass)
                yield from (f"{spelling}.{method.name}" for method in found)
