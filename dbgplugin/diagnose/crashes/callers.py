"""Finds the application's own frame, past the JDK and past the binding or library that it called."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, takewhile

from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import ReasonKind
from dbgplugin.model.owners import is_application_java, is_java, is_java_library, package_of, passes_call_on, project_of
from dbgplugin.model.report import Crash, Frame

_OUTERMOST = 20  # frames, among which a launcher's and the program's `main` lie


def find_caller(case: Case, start: int) -> int | None:
    """Gives the index in `case.calls` of the application's innermost frame, from `start` outwards."""
    outside_jdk = [(at, frame) for at, frame in enumerate(case.calls) if at >= start and is_application_java(frame)]
    own = [(at, frame) for at, frame in outside_jdk if frame.kind != Kind.JNI and not is_java_library(frame)]
    if not own:
        return None
    binding = outside_jdk[0][1]
    if not is_java_library(binding):
        for unit in _units(binding, _main_frames(case)):
            if beyond := [at for at, frame in own if unit(frame) != unit(binding)]:
                return beyond[0]
    return own[0][0]


def java_callers(crash: Crash, frames: Sequence[Frame]) -> list[int]:
    """Finds the Java frame nearest to the blamed one, and the application's own or else the nearest beyond the JDK."""
    blame, caller = crash.blame, crash.caller
    if blame is None or any(reason.kind is ReasonKind.IN_SIGNAL_HANDLER for reason in crash.reasons):
        return []
    calls = takewhile(lambda at: frames[at].kind != Kind.SIGNAL, range(blame + 1, len(frames)))
    java = (at for at in calls if is_java(frames[at]) and not passes_call_on(frames[at]))
    nearest = next(java, None)
    if nearest is None:
        return []
    if caller is None or not blame < caller < len(frames):
        lines = (at for at in chain([nearest], java) if frames[at].kind != Kind.JNI)
        caller = next((at for at in lines if is_application_java(frames[at])), nearest)
    return sorted({nearest, caller})


def _units(binding: Frame, mains: list[Frame]) -> list[Callable[[Frame], str | None]]:
    """Lists what may set an unknown library apart from its user, the widest first."""
    units: list[Callable[[Frame], str | None]] = [_module, project_of]
    # Code that merely uses the JDK or Unsafe may be anyone's, but what wraps a native method is a binding.
    if binding.kind == Kind.JNI:
        depths = range(2, package_of(binding).count(".") + 1) if mains else ()
        units += [*(partial(_outer_package, depth) for depth in depths), package_of, _class]
    return [unit for unit in units if unit(binding) and unit(binding) not in map(unit, mains)]


def _main_frames(case: Case) -> list[Frame]:
    """Finds the `main` methods, which are the application's whatever else is."""
    threads = [thread for thread in case.report.threads if thread is case.thread or thread.name == "main"]
    found = [frame for thread in threads for frame in thread.frames[-_OUTERMOST:] if frame.method == "main"]
    name = case.evidence.main_class
    return found or ([Frame(Kind.INTERPRETED, 0, class_name=name, method="main")] if name else [])


def _module(frame: Frame) -> str | None:
    return frame.java_module


def _outer_package(depth: int, frame: Frame) -> str:
    return ".".join(package_of(frame).split(".")[:depth])


def _class(frame: Frame) -> str | None:
    return frame.class_name
