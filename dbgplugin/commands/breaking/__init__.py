"""`break`: stops where Java code calls C, or where C code calls Java."""

from __future__ import annotations

from functools import cache

from dbgplugin.commands.breaking.requests import Callbacks, Function, JavaMethod, NextCall, Request
from dbgplugin.commands.breaking.watcher import Watcher
from dbgplugin.commands.debugger import Breakpoints, Debugger
from dbgplugin.commands.output import Output
from dbgplugin.hotspot.jni.natives import MethodPattern
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.render.escape import printable


def run(
    host: Debugger, search: FileSearch, method: str | None, callbacks: bool = False, next_native: bool = False
) -> Output:
    if [method is not None, callbacks, next_native].count(True) != 1:
        raise InputError("break takes one of CLASS.METHOD, FUNCTION, --callbacks and --next-native")
    request: Request
    if method is not None:
        request = Function(method) if method.isidentifier() else JavaMethod(MethodPattern(method), host.command)
    elif callbacks:
        request = Callbacks()
    elif host.has_process():
        request = NextCall(host.selected_tid())
    else:
        raise InputError("there is no thread to follow", "stop in one first")
    if not host.has_process():
        said = _watcher(host.breakpoints()).add(None, request)
    else:
        with host.stopped(search) as session:
            if not host.is_live():
                raise InputError("a core never runs, so it can have no breakpoint", "use 'break' on a live process")
            said = _watcher(host.breakpoints()).add(session, request)
    return Output([printable(line) + "\n" for line in said])


@cache
def _watcher(breakpoints: Breakpoints) -> Watcher:
    return Watcher(breakpoints)
