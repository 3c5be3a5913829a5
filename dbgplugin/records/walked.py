"""Public records from a walk."""

from __future__ import annotations

from dataclasses import replace

from dbgplugin.model import frames, report
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.records.public import Crash, Frame, Jvm, Lock, Report, Thread
from dbgplugin.targets.core.opening import open_core
from dbgplugin.walk.session import Session

_Shared = dict[tuple[frames.Site, str], Frame]


def walk_core(path: str, search: FileSearch, options: WalkOptions) -> Report:
    with open_core(path, search, progress=False) as core:
        walk = Session(core, core.search).report(options)
    shared: _Shared = {}
    crash = walk.crash
    return Report(
        threads=tuple(_thread(stack, shared) for stack in walk.threads),
        jvm=Jvm(walk.jvm.version, walk.arch) if walk.jvm else None,
        crash=Crash(crash.tid, crash.signal, crash.address, crash.frame, crash.code, crash.unsafe_call)
        if crash
        else None,
        deadlocks=tuple(map(tuple, walk.deadlocks)),
        warnings=tuple(dict.fromkeys([*core.warnings, *walk.warnings])),
    )


def _thread(stack: report.Stack, shared: _Shared) -> Thread:
    return Thread(
        tid=stack.tid,
        name=stack.name,
        complete=stack.complete,
        frames=tuple(_frame(frame, shared) for frame in stack.frames),
        state=stack.state,
        stop=stack.stop.reason.value if stack.stop else None,
        stop_detail=stack.stop.detail if stack.stop else None,
        gaps=tuple(stack.gaps),
        mounted=stack.mounted,
    )


def _frame(frame: frames.Frame, shared: _Shared) -> Frame:
    key = frame.site, frame.registers.via
    public = shared.get(key) or shared.setdefault(key, _place(frame))
    if not frame.locks and frame.locals is None:
        return public
    locks = tuple(Lock(lock.relation, lock.class_name, lock.address, lock.owner) for lock in frame.locks)
    return replace(public, locks=locks, locals=frame.locals)


def _place(frame: frames.Frame) -> Frame:
    site = frame.site
    return Frame(
        kind=site.kind,
        pc=site.pc,
        via=frame.via,
        guess=frame.is_guess,
        symbol=site.symbol,
        symbol_offset=site.symbol_offset,
        module=site.module,
        module_offset=site.module_offset,
        class_name=site.class_name,
        method=site.method,
        signature=site.signature,
        file=site.file,
        line=site.line,
        bci=site.bci,
        tier=site.tier,
        approximate=site.approximate,
    )
