"""Walks the threads that a user has asked for, by id, name, pattern or state."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread, unmounted
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.stack import Stack
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.model.target import OsThread
from dbgplugin.survey.thread_filter import ThreadFilter
from dbgplugin.survey.threads import Located, ThreadWalker, Walked

_WORTH_COMPARING = 64  # threads; with fewer, too few are alike


def walk_chosen(
    walker: ThreadWalker, threads: Sequence[OsThread], warnings: list[str]
) -> tuple[list[Walked], list[VirtualThread]]:
    """Walks the platform threads, and lists the unmounted ones. Raises InputError if nothing named is there."""
    options = walker.options
    found = [walker.locate(thread) for thread in threads if options.looks_at(thread.tid)]
    if options.tid is None and options.sample is None:
        found += _without_registers(walker, found)
    virtual = _unmounted(walker, warnings) if options.virtual and options.words else []
    walked, choice = walk_platform(walker, found, virtual)
    if options.virtual and not options.words:  # only its walk shows that a carrier has left its virtual thread
        virtual = _unmounted(walker, warnings)
    if choice.unmatched and not options.virtual:
        virtual = _unmounted(walker, warnings)
        choice = ThreadFilter(list(choice.unmatched), {thread.name for thread in virtual})
    named = (thread for thread in virtual if not options.words or choice.takes(None, [thread.name]))
    listed = [thread for thread in named if _is_in_state(thread, options.states)]
    missing = list(choice.unmatched) if options.words else [] if found or virtual else [str(options.tid)]
    if missing and len(missing) >= len(set(options.words)):
        raise InputError(f"no thread has the id or name {' or '.join(missing)}", "list the threads with --all")
    warnings += (f"no thread has the id or name {word}" for word in missing)
    if not walked and not listed:
        warnings.append(f"no {'such ' if options.words else ''}thread is {' or '.join(options.states)}")
    return walked, listed


def walk_platform(
    walker: ThreadWalker, found: Sequence[Located], virtual: Sequence[VirtualThread] = ()
) -> tuple[list[Walked], ThreadFilter]:
    """Walks those of these threads that are wanted. The names of `virtual` are not taken for patterns either."""
    options = walker.options
    stacks: dict[int, Stack] = {}
    names: dict[int, list[str]] = {}
    for one in found if options.words else ():
        tid, java = one.thread.tid, one.java
        if java and java.name:
            names[tid] = [java.name, java.mounted.name] if java.mounted else [java.name]
        else:  # the JVM's other threads have a name only once they are walked
            stacks[tid] = walker.platform(one)
            names[tid] = [stacks[tid].name]
    choice = ThreadFilter(options.words, {*map(str, names), *chain(*names.values()), *(one.name for one in virtual)})
    taken = [one for one in found if not options.words or choice.takes(one.thread.tid, names[one.thread.tid])]
    taken = [one for one in taken if _is_in_state(one.java, options.states)]
    walker.compares = len(taken) > _WORTH_COMPARING
    return [(stacks.get(one.thread.tid) or walker.platform(one), one.java) for one in taken], choice


def _without_registers(walker: ThreadWalker, found: Sequence[Located]) -> list[Located]:
    """Finds the Java threads whose notes a damaged core has lost. It may still hold their Java frames."""
    jvm = walker.jvm
    listed = jvm.memory.or_lose("Java threads", jvm.threads.all) if jvm else None
    matched = {one.java.address for one in found if one.java}
    stop = Stop(StopReason.NO_REGISTERS, "the JVM lists this thread, but the system does not")
    return [
        Located(OsThread(java.tid), stop, java) for java in listed or () if java.address not in matched and java.tid
    ]


def _unmounted(walker: ThreadWalker, warnings: list[str]) -> list[VirtualThread]:
    try:
        threads, problems = unmounted(walker.jvm) if walker.jvm else ([], [])
    except TargetError as error:
        threads, problems = [], [f"virtual threads cannot be listed: {error}"]
    warnings += problems
    return threads


def _is_in_state(thread: JavaThread | VirtualThread | None, states: Sequence[str]) -> bool:
    return not states or (thread is not None and thread.state in states)
