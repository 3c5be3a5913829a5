"""Chooses the frame to look at first, and says how the failure came out of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto

from dbgplugin.diagnose.crashes.aborts import is_bystander
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.diagnose.crashes.freed import is_stray_upcall
from dbgplugin.diagnose.crashes.jvm_deaths import Shortage, exhausted_memory, is_unhandled_check
from dbgplugin.diagnose.crashes.windows import is_unhandled_breakpoint
from dbgplugin.model import call_shapes, jni_functions
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import CauseKind, ComponentKind, LibraryState, Origin
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import (
    JNI_FUNCTION,
    PROFILER_ENTRY,
    Owner,
    acts_for_caller,
    is_application,
    is_binding,
    is_java,
    is_jdk_library,
    is_jvm,
    is_library,
    is_machinery,
    is_own,
    is_system,
    owner_of,
)
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Component, Frame
from dbgplugin.model.unsafe import is_unsafe_access, is_unsafe_entry
from dbgplugin.model.waits import VmState

STARTING_THREAD = "Unknown thread"  # the first has no name while the JVM starts
_COMPONENTS: dict[Owner | None, ComponentKind] = {
    **dict.fromkeys((Owner.JVM, Owner.LAUNCHER), ComponentKind.JVM),
    **dict.fromkeys((Owner.LIBC, Owner.LOADER, Owner.KERNEL, Owner.RUNTIME), ComponentKind.SYSTEM),
    **dict.fromkeys((Owner.SYSTEM, Owner.WINDOWS), ComponentKind.SYSTEM),
    **dict.fromkeys((Owner.AGENT, Owner.INJECTED), ComponentKind.AGENT),
    Owner.DRIVER: ComponentKind.DRIVER,
}


class Route(Enum):
    """Where the failure was, as seen from the blamed frame."""

    LIBRARY = auto()  # in native code, or in a runtime that it called
    JNI_CALL = auto()  # in a JNI function that native code called
    NATIVE_CALL = auto()  # in a runtime that Java code called directly, or in the binding between them
    PROFILER_CALL = auto()  # in AsyncGetCallTrace
    UNSAFE = auto()
    JVM = auto()
    INTERPRETER = auto()
    COMPILED = auto()
    UNKNOWN = auto()


class Culprit(NamedTuple):
    """The frame to blame, and how the failure came of it. The indexes count from the faulting frame."""

    blamed: int
    top: int  # the innermost frame that is no machinery
    route: Route
    through: Frame | None = None  # the JVM's function or the method of Unsafe, where it has a frame


def blame(case: Case, kind: CauseKind) -> int | None:
    """Gives the blamed frame's index among the crashed thread's frames."""
    is_chance = kind is CauseKind.KILLED or case.is_lost_check or (kind is CauseKind.ABORT and is_bystander(case))
    if is_chance or case.crash.frame is None:
        return None
    if is_unhandled_check(case):  # the handler that ran in the JVM's place, if it is still there
        return next((at for at, frame in enumerate(case.handlers) if not is_machinery(frame)), None)
    culprit = find_culprit(case, kind)
    if culprit is None or case.thread is None:
        return None
    if kind is CauseKind.OUT_OF_MEMORY and exhausted_memory(case) is None and not any(map(is_own, case.calls)):
        return None  # the JVM only ran into what Java code had done
    if kind is CauseKind.UNKNOWN and case.passed_through("os::abort"):
        return None
    if may_only_report(case, case.frames[culprit.blamed]) and not any(map(is_java, case.calls)):
        return None
    # Past a gap or the thread's start, what is to blame is among the frames that could not be found.
    is_lost = any(case.first < gap <= case.first + culprit.blamed for gap in case.gaps)
    return None if is_lost and not is_java(case.frames[culprit.blamed]) else case.first + culprit.blamed


def may_only_report(case: Case, frame: Frame) -> bool:
    """Whether a frame cannot be told from those with which the JVM reports an error of its own."""
    is_own_error = case.crash.signal is None and case.evidence.origin in (Origin.JVM, Origin.JVM_MEMORY)
    return is_own_error and is_jvm(frame) and (frame.symbol is None or frame.approximate)


def component(case: Case, kind: CauseKind, blamed: int | None) -> Component | None:
    """Says whose code failed. `blamed` is an index among the crashed thread's frames."""
    damage = case.evidence.heap_damage  # whoever met it did not do it
    if kind is CauseKind.KILLED or case.thread is None or (damage and damage.after):
        return None
    culprit = find_culprit(case, kind)
    called, library = list(filter(is_system, case.machinery)), case.evidence.bad_library
    if library and library.state is not LibraryState.UNLOADED:
        return Component(ComponentKind.LIBRARY, library.name)
    if case.is_lost_check:
        return Component(ComponentKind.SYSTEM)
    if culprit and culprit.route is Route.UNSAFE and is_jvm(case.frames[culprit.blamed]):
        return Component(ComponentKind.JAVA)
    if not culprit and case.evidence.jni_call:
        return Component(ComponentKind.LIBRARY)
    is_jni = blamed is not None and case.thread.frames[blamed].kind == Kind.JNI
    if culprit and culprit.route is Route.NATIVE_CALL and called and blamed is not None and not is_jni:
        frame = called[-1]
    elif blamed is not None:
        frame = case.thread.frames[blamed]
    elif culprit and may_only_report(case, case.frames[culprit.blamed]):
        return component_of(case, case.frames[culprit.blamed])
    else:  # all that is known is where the fault was
        is_fault = case.signal not in (None, "SIGABRT") and not case.was_sent and case.crash.frame is not None
        return component_of(case, called[0]) if called and is_fault else None
    above = case.thread.frames[case.first : blamed]
    is_after_gap = case.first + len(above) in case.gaps and not any(one.module for one in above)
    if is_after_gap and is_java(frame) and not is_jni:
        return None
    # A log may lack the native method too, where its C function has jumped to nowhere.
    has_left_java = kind is CauseKind.BAD_CALL and is_java(frame) and case.thread.vm_state == VmState.IN_NATIVE
    if has_left_java or (is_jni and (is_after_gap or frame is not case.frames[0])):  # the C function has left no frame
        return Component(ComponentKind.LIBRARY)
    return component_of(case, frame)


def component_of(case: Case, frame: Frame) -> Component | None:
    if is_java(frame):
        return Component(ComponentKind.JAVA, frame.class_name)
    if frame.module is None and not is_library(frame):
        return Component(ComponentKind.JVM) if frame.kind == Kind.STUB else None
    if _is_agent(case, frame.module or ""):
        return Component(ComponentKind.AGENT, frame.module)
    return Component(_COMPONENTS.get(owner_of(frame.module), ComponentKind.LIBRARY), frame.module)


def _is_agent(case: Case, module: str) -> bool:
    """Whether a library is among the agents, which -agentlib names without its file's prefix and suffix."""
    short = re.sub(r"^lib(.+)\.(?:so|dylib)$|^(.+)\.dll$", r"\1\2", module)
    return module in case.evidence.agents or short in case.evidence.agents


def find_culprit(case: Case, kind: CauseKind) -> Culprit | None:
    """Follows the stack from the fault to the code that brought it about. None means that it is all machinery."""
    frames = _without_launcher(case, kind)

    def first(wanted: Callable[[Frame], bool], start: int = 0) -> int | None:
        return next((at for at in range(start, len(frames)) if wanted(frames[at])), None)

    went_nowhere = kind is CauseKind.BAD_CALL and bool(frames) and frames[0].pc == case.crash.address
    handlers = (first(lambda frame: not is_jvm(frame)) or 0) if is_unhandled_breakpoint(case) else 0
    top = first(lambda frame: not is_machinery(frame), max(int(went_nowhere), len(case.machinery), handlers))
    if top is None:
        return None
    if (misled := _misled(case, frames)) is not None:
        # These frames only did what C code told them to. Without that code's frame, there is none to blame.
        own = first(is_own, misled + 1)
        return None if own is None else Culprit(own, top, Route.JNI_CALL, frames[misled])
    own = first(is_own, top)
    route, through = _route(case, kind, frames, top, own)
    recursive = [at for at, frame in enumerate(frames) if stable_name(frame) in case.recursion]
    if kind is CauseKind.STACK_OVERFLOW and recursive:
        index = next((at for at in recursive if is_own(frames[at])), recursive[0])
    elif own is None:
        index = top
    elif kind is CauseKind.OUT_OF_MEMORY and exhausted_memory(case) is not Shortage.NATIVE:
        index = first(is_application, own) or own
    elif route is Route.NATIVE_CALL and (_is_bridge(case, frames[top]) or is_jvm(frames[top])):
        index = first(lambda frame: is_own(frame) and not _only_passes_on(case, frame), top) or top
    elif through or (case.evidence.freed and is_java(frames[top])):
        index = own
    else:
        # A stub is a helper like memcpy, and a downcall has nothing but the JDK's plumbing behind it.
        code = first(lambda frame: frame.kind != Kind.STUB and not acts_for_caller(frame), top)
        index = top if code is None or not is_java(frames[code]) else code
    return Culprit(index, top, route, through)


def _without_launcher(case: Case, kind: CauseKind) -> Sequence[Frame]:
    """Leaves out the frames that only started the JVM, be they Java's launcher or any other program's."""
    calls, name = case.calls, case.thread.name if case.thread else None
    end = max((at + 1 for at, frame in enumerate(calls) if is_jvm(frame)), default=0)
    if not end or any(map(is_java, calls[end:])):
        return calls
    is_launcher = any(owner_of(frame.module) is Owner.LAUNCHER for frame in calls[end : end + 1])
    is_refused = kind in (CauseKind.OUT_OF_MEMORY, CauseKind.NO_THREAD) and name == "main"
    return calls[:end] if is_launcher or is_refused or name == STARTING_THREAD else calls


def _route(
    case: Case, kind: CauseKind, frames: Sequence[Frame], top: int, own: int | None
) -> tuple[Route, Frame | None]:
    frame, between = frames[top], frames[top:own]
    is_loading = is_jvm(frame) and case.passed_through(r"dlopen\w*")  # then the fault is the loaded library's
    if _is_bridge(case, frame) or is_loading:
        return Route.NATIVE_CALL, None
    if is_library(frame):
        return Route.LIBRARY, None
    if access := next((one for one in between if is_unsafe_access(one.class_name, one.method)), None):
        return Route.UNSAFE, access
    if own is None and is_jvm(frame) and is_unsafe_entry(frame.symbol):  # as on the console, which has one frame
        return Route.UNSAFE, frame
    if entry := next((one for one in between if one.symbol == PROFILER_ENTRY), None):
        return Route.PROFILER_CALL, entry
    is_from_library = own is not None and is_library(frames[own])
    if kind is not CauseKind.JVM_ERROR and is_from_library and (function := _jni_function(between)):
        return Route.JNI_CALL, function
    if is_jvm(frame):
        return Route.JVM, None
    if frame.kind == Kind.JNI or (top and call_shapes.DOWNCALL.search(frame.symbol or "")):
        return Route.NATIVE_CALL, None
    if frame.kind == Kind.INTERPRETED:
        return Route.INTERPRETER, None
    if frame.kind == Kind.NATIVE:
        return Route.UNKNOWN, None
    return Route.UNSAFE if case.crash.unsafe_call or case.crash.unsafe_sites else Route.COMPILED, None


def _misled(case: Case, frames: Sequence[Frame]) -> int | None:
    """Finds the outermost frame that C code ran with a bad argument, or through an upcall stub that is gone."""
    call = case.evidence.jni_call
    if is_stray_upcall(case):
        back = (
            at
            for at, frame in enumerate(frames)
            if at and (is_library(frame) or call_shapes.DOWNCALL.search(frame.symbol or ""))
        )
        return next(back, len(frames)) - 1
    if call and call.method:
        nameless = (at for at, pair in enumerate(zip(frames, frames[1:])) if is_jvm(pair[0]) and is_library(pair[1]))
        return next(
            (at for at, frame in enumerate(frames) if jni_functions.jni_function(frame.symbol)), next(nameless, None)
        )
    return call_shapes.jni_frame(frames) if call else None


def _is_bridge(case: Case, frame: Frame) -> bool:
    if (frame.symbol or "").startswith("ffi_prep_"):  # no function has been called yet
        return False
    return frame.module in case.bindings or (frame.kind == Kind.JNI and is_binding(frame))


def _only_passes_on(case: Case, frame: Frame) -> bool:
    return is_binding(frame) or frame.module in case.bindings or is_jdk_library(frame)


def _jni_function(frames: Sequence[Frame]) -> Frame | None:
    """Finds the JNI function that these frames run, which trusts its caller. A stripped JVM has no name for it."""
    inside = [frame for frame in frames if not is_machinery(frame) or is_jvm(frame)]
    if not inside or not all(is_jvm(frame) or is_system(frame) for frame in inside):
        return None
    return inside[-1] if inside[-1].symbol is None or JNI_FUNCTION.match(inside[-1].symbol) else None
