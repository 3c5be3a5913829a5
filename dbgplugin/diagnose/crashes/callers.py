"""Finds the application's own frame, past the JDK and past the binding or library that it called."""

from __future__ import annotations

from collections.abc import Callable

from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.model.frames import Kind
from dbgplugin.model.owners import is_application_java, is_java_library, package_of, project_of
from dbgplugin.model.report import Frame


def find_caller(case: Case, start: int) -> int | None:
    """Gives the index in `case.calls` of the application's innermost frame, from `start` outwards."""
    outside_jdk = [(at, frame) for at, frame in enumerate(case.calls) if at >= start and is_application_java(frame)]
    own = [(at, frame) for at, frame in outside_jdk if frame.kind != Kind.JNI and not is_java_library(frame)]
    if not own:
        return None
    binding = outside_jdk[0][1]
    if not is_java_library(binding):
        for unit in _units(case, binding):
            if beyond := [at for at, frame in own if unit(frame) != unit(binding)]:
                return beyond[0]
    return own[0][0]


def _units(case: Case, binding: Frame) -> list[Callable[[Frame], str | None]]:
    """Lists what may set an unknown library apart from its user, the surest first."""
    mains = _main_frames(case)
    # Code that merely uses the JDK or Unsafe may be anyone's, but what wraps a native method is a binding.
    units = [_module, project_of, *([package_of, _class] if binding.kind == Kind.JNI else [])]
    return [unit for unit in units if unit(binding) and unit(binding) not in map(unit, mains)]


def _main_frames(case: Case) -> list[Frame]:
    """Finds the `main` methods, which are the application's whatever else is."""
    threads = [thread for thread in case.report.threads if thread is case.thread or thread.name == "main"]
    return [frame for thread in threads for frame in thread.frames[-20:] if frame.method == "main"]


def _module(frame: Frame) -> str | None:
    return frame.java_module


def _class(frame: Frame) -> str | None:
    return frame.class_name
