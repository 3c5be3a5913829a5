"""Threads that keep the JVM itself waiting, and those that wait with it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.threads import stall_times
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.owners import is_libc
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Holdup, Wait
from dbgplugin.model.stack import Stack
from dbgplugin.model.waits import EXECUTING, VmState, WaitKind

# A healthy JVM on a crowded machine waits a while for a thread that has lost its CPU. A clock, unlike the VM thread's
# naps, also runs while the whole process is paused or throttled.
LASTING_NAPS, LASTING_SECONDS = 0.25, 0.4
_TOP_FRAMES = 24
_MOST_REGIONS = 1 << 20
_SYNCHRONIZING = lazy_pattern(r"SafepointSynchronize::(begin|synchronize_threads)\b")
_PAST_SYNCHRONIZING = lazy_pattern(r"[cC]leanup")
_NAPPING = lazy_pattern(r"nanosleep|sched_yield|^(Nt|Zw)(Delay|Yield)Execution$")
_COUNTED_NAP = lazy_pattern("os::naked_short_sleep")
_STOPPERS = r"SafepointSynchronize::block|SafepointMechanism::(process|block)"
_STOPPING = lazy_pattern(_STOPPERS)
_AT_SAFEPOINT = lazy_pattern(f"{_STOPPERS}|VMThread::execute")
_AT_LOCKER = lazy_pattern(r"GC_?[lL]ocker::(stall_until_clear|jni_lock|block|enter_slow)|ZJNICritical::(block|enter)")
_DRIVING = lazy_pattern(r"[XZ]Driver::(gc|pause)|[XZ]RendezvousPort::wait")
_OUT_OF_PAGES = lazy_pattern(r"[XZ]PageAllocator::alloc_page_stall|[XZ]PageAllocation::wait")
_ASLEEP_FOR_GOOD = lazy_pattern(r"(^|_)(pause|sigsuspend|read|recv\w*|accept4?|wait(pid|4)|cond_wait|sem_wait\w*)$")


class Stall(NamedTuple):
    holders: list[tuple[Stack, Holdup]]
    waiters: list[tuple[Stack, Wait]]


def find_stalls(jvm: Jvm, platform: Sequence[tuple[Stack, JavaThread | None]]) -> Iterator[Stall]:
    """Finds the stalls under way, however short they may turn out to be."""
    stacks = [stack for stack, _ in platform]
    vm_thread = next((stack for stack, java in platform if not java and stack.name == "VM Thread"), None)
    is_synchronizing = vm_thread is not None and _is_synchronizing(jvm, vm_thread)
    if vm_thread and is_synchronizing:
        yield _safepoint(jvm, stacks, vm_thread)
    offset, count = _offset_of_critical_regions(jvm), jvm.memory.u32
    if inside := [stack for stack, java in platform if java and 0 < count(java.address + offset) < _MOST_REGIONS]:
        yield _critical(jvm, stacks, inside, is_synchronizing)


def _safepoint(jvm: Jvm, stacks: Sequence[Stack], vm_thread: Stack) -> Stall:
    running = [stack for stack in stacks if _vm_state(stack) in EXECUTING and not _is_in(stack, _STOPPING)]
    if not running:
        return Stall([], [])
    seconds, enough = stall_times.spent_synchronizing(jvm, vm_thread), LASTING_NAPS
    if seconds is None:
        seconds, enough = stall_times.since_safepoint_began(jvm, stacks), LASTING_SECONDS
    lasting = _seems_stuck(jvm, vm_thread, running) if seconds is None else seconds >= enough
    holders = []
    for stack in running:
        evidence = f"the VM thread is stopping all threads, and this one is still {_vm_state(stack)}"
        if lasting and seconds is None:
            evidence += ", where nothing polls for a safepoint"
        holders.append((stack, Holdup(WaitKind.SAFEPOINT, evidence, lasting, None, seconds, _loop_lines(jvm, stack))))
    # In JDK 8, a thread that stops as it is about to wait on one of the JVM's monitors stays in_vm.
    holding = {id(stack) for stack in running}
    others = [stack for stack in stacks if _vm_state(stack) and id(stack) not in holding]
    return Stall(holders, _waiters(jvm, others, WaitKind.SAFEPOINT, _AT_SAFEPOINT, "the VM thread"))


def _seems_stuck(jvm: Jvm, vm_thread: Stack, running: Sequence[Stack]) -> bool:
    """Whether the threads look as if they will never reach the safepoint.

    Only for a JVM that never shows how long it has waited: a short loop looks just like a long one.
    """
    is_old = jvm.structs.has(vm.SAFEPOINT_STATE_IS_ENUM)
    hides_its_count = not is_old and _is_in(vm_thread, _COUNTED_NAP)  # this build's compiler has moved it
    if stall_times.can_be_timed(jvm) and not hides_its_count:
        return False
    has_backed_off = is_old or _is_in(vm_thread, _NAPPING)
    return bool(has_backed_off) and all(
        stall_times.is_in_loop_without_poll(jvm, stack) or _is_asleep_for_good(stack) for stack in running
    )


def _critical(jvm: Jvm, stacks: Sequence[Stack], inside: list[Stack], is_synchronizing: bool) -> Stall:
    waiters = _waiters(jvm, stacks, WaitKind.JNI_CRITICAL, _AT_LOCKER, "the collector")
    if driver := next(filter(_is_refused_driver, stacks), None):
        waiters = [(driver, Wait(WaitKind.JNI_CRITICAL, "the collector", "its pause was refused")), *waiters]
    if waiters and not waiters[0][1].guess:
        waiters += _waiters(jvm, stacks, WaitKind.JNI_CRITICAL, _OUT_OF_PAGES, "the collector")
    elif is_synchronizing or jvm.objects.in_stopping_gc:
        waiters = []  # that alone would explain their state
    if not waiters:
        return Stall([], [])
    seconds = stall_times.spent_polling(jvm, [stack for stack, _ in waiters])
    if seconds is None and not any(wait.guess for _, wait in waiters):
        seconds = stall_times.since_safepoint_began(jvm, stacks)  # a refused collection is a safepoint
    evidence = "it is inside a JNI critical region, and a collection is due"
    holdup = Holdup(WaitKind.JNI_CRITICAL, evidence, (seconds or 0) >= LASTING_SECONDS, None, seconds)
    holders = [(stack, replace(holdup, lasting=True) if _sleeps_by_itself(stack) else holdup) for stack in inside]
    return Stall(holders, waiters)


def _waiters(
    jvm: Jvm, stacks: Sequence[Stack], kind: WaitKind, at: re.Pattern[str], on: str
) -> list[tuple[Stack, Wait]]:
    """Finds the threads that wait in the functions `at`.

    Where libjvm has no names, a thread that Java sees as running, but that the JVM has stopped, may be one.
    """
    found = []
    for stack in stacks:
        if name := _is_in(stack, at):
            found.append((stack, Wait(kind, on, f"it is in {name}")))
        elif stack.state == "RUNNABLE" and _vm_state(stack) == VmState.BLOCKED and not stack.wait:
            java = next((frame.site for frame in stack.frames if frame.is_java), None)
            is_plausible = java and (java.kind != Kind.JNI or (kind == WaitKind.SAFEPOINT and java.method == "gc"))
            if is_plausible and _lacks_names(jvm, stack):
                found.append((stack, Wait(kind, on, "the JVM has stopped it in the midst of Java code", guess=True)))
    return found


def _is_refused_driver(stack: Stack) -> bool:
    """Whether this is ZGC's driver, waiting for critical regions.

    ZGC without generations makes only this thread wait for the regions to end, on a monitor, inside a collection.
    """
    names = [frame.site.symbol or "" for frame in _native_top(stack)] if stack.state is None else []
    return any(name.startswith("Monitor::wait") and _DRIVING.match(caller) for name, caller in zip(names, names[1:]))


def _is_synchronizing(jvm: Jvm, vm_thread: Stack) -> bool:
    if _lacks_names(jvm, vm_thread):
        return bool(_is_in(vm_thread, _NAPPING)) and not jvm.objects.in_stopping_gc
    return bool(_is_in(vm_thread, _SYNCHRONIZING)) and not _is_in(vm_thread, _PAST_SYNCHRONIZING)


def _offset_of_critical_regions(jvm: Jvm) -> int:
    """Works out where a thread counts its critical regions.

    A thread's count of them is not exported. It follows the two addresses and the flag of an exception in flight.
    """
    if jvm.structs.has(vm.THREAD_HANDLE_RETURN):
        return jvm.structs.offset(vm.THREAD_HANDLE_RETURN) + 4
    return jvm.structs.offset(vm.THREAD_EXCEPTION_PC) + 2 * jvm.memory.word_size


def _loop_lines(jvm: Jvm, stack: Stack) -> tuple[int, ...]:
    """Finds the lines at which loops begin in a compiled top frame that has no line of its own."""
    site = stack.frames[0].site if stack.frames else None
    blob = jvm.code.blob_at(site.pc) if site and site.kind == Kind.COMPILED and site.line is None else None
    if blob is None:
        return ()
    method = jvm.methods.at(jvm.nmethod(blob).method)
    heads = attempt(lambda: jvm.bytecode(method.address).loop_heads()) or ()
    return tuple(sorted({line for head in heads if (line := jvm.methods.line(method, head))}))


def _sleeps_by_itself(stack: Stack) -> bool:
    """Whether a thread sleeps of its own accord: the JVM holds one, as at a safepoint, in the same calls."""
    return (_vm_state(stack) == VmState.IN_NATIVE or stack.state != "RUNNABLE") and _is_asleep_for_good(stack)


def _is_asleep_for_good(stack: Stack) -> bool:
    """Whether a thread is in a call that nothing but another thread or process will end."""
    in_library = takewhile(lambda frame: frame.site.module == stack.frames[0].site.module, _native_top(stack))
    is_system = bool(stack.frames) and is_libc(stack.frames[0].site)
    return is_system and any(_ASLEEP_FOR_GOOD.search(frame.site.symbol or "") for frame in in_library)


def _vm_state(stack: Stack) -> str | None:
    return stack.details.vm_state if stack.details else None


def _native_top(stack: Stack) -> Iterator[StackFrame]:
    return takewhile(lambda frame: not frame.is_java, stack.frames[:_TOP_FRAMES])


def _is_in(stack: Stack, function: re.Pattern[str]) -> str | None:
    names = (frame.site.symbol for frame in _native_top(stack))
    return next((name for name in names if name and function.search(name)), None)


def _lacks_names(jvm: Jvm, stack: Stack) -> bool:
    names = [frame.site.symbol for frame in _native_top(stack) if frame.site.module == jvm.library.name]
    return bool(names) and not names[0]
