"""Puts the plugin's callbacks into lldb's printing of values and frames. lldb calls them by name."""

from __future__ import annotations

import re

import lldb

from dbgplugin.frontends.jni_types import POINTEES, REFERENCES

HAS_PROVIDERS = hasattr(lldb.SBTarget, "RegisterScriptedFrameProvider")  # from lldb 22

_PLUGIN = "dbgplugin.frontends.lldb.plugin"
_CATEGORY = "jstack-walk"
_JVM_LIBRARIES = ("libjvm.so", "libjvm.dylib", "jvm.dll")
_NAMES = "|".join(REFERENCES)
_TYPES = rf"^(const )?(j({_NAMES}|weak|methodID|fieldID)|(JNIEnv_?|_j({_NAMES})) \*)( ?const)?$"
_NOTES = f"${{script.frame:{_PLUGIN}.frame_notes}}"
_providers: list[tuple[lldb.SBTarget, int]] = []
_first_stop_hooks: dict[int, str] = {}  # by debugger
_wanting_frames: set[int] = set()


def install(debugger: lldb.SBDebugger) -> None:
    category = debugger.GetCategory(_CATEGORY)
    category = category if category.IsValid() else debugger.CreateCategory(_CATEGORY)
    summary = lldb.SBTypeSummary.CreateWithFunctionName(
        f"{_PLUGIN}.summary", lldb.eTypeOptionCascade | lldb.eTypeOptionSkipPointers
    )
    category.AddTypeSummary(lldb.SBTypeNameSpecifier(_TYPES, True), summary)
    category.SetEnabled(True)
    show_java_frames(debugger, "on")


def at_first_stop(target: lldb.SBTarget) -> None:
    debugger = target.GetDebugger()
    if target == debugger.GetSelectedTarget():
        _execute(debugger, f"target stop-hook disable {_first_stop_hooks[debugger.GetID()]}")
    _provide(target, setting_of(debugger) == "frames")


def setting_of(debugger: lldb.SBDebugger) -> str:
    return "frames" if debugger.GetID() in _wanting_frames else "on" if _NOTES in _frame_format(debugger) else "off"


def show_java_frames(debugger: lldb.SBDebugger, setting: str) -> None:
    """Turns Java frames on or off, by one item in the user's own frame-format or else by a provider.

    A provider is never the default: lldb 22 asks it for frames under one lock, and answers its questions under another,
    which a command takes first.
    """
    plain = _frame_format(debugger).replace(_NOTES, "")
    wanted = plain if setting == "off" else re.sub(r"(\\n)?$", lambda end: _NOTES + end[0], plain, count=1)
    lldb.SBDebugger.SetInternalVariable("frame-format", wanted, debugger.GetInstanceName())
    as_frames = setting == "frames"
    (_wanting_frames.add if as_frames else _wanting_frames.discard)(debugger.GetID())
    for target in debugger:
        _provide(target, as_frames)
    # A provider belongs to a target, and a new target inherits only stop hooks. Its first stop is in its first thread.
    if as_frames and not debugger.GetNumTargets() and debugger.GetID() not in _first_stop_hooks:
        # lldb heeds the thread only together with a place.
        added = _execute(debugger, f"target stop-hook add -x 1 -l 0 --script-class {_PLUGIN}.FirstStop")
        _first_stop_hooks[debugger.GetID()] = re.sub(r"\D", "", added)


def has_provider(target: lldb.SBTarget) -> bool:
    return any(target == served for served, _ in _providers)


def has_jvm(target: lldb.SBTarget) -> bool:
    return any(target.FindModule(lldb.SBFileSpec(name, False)).IsValid() for name in _JVM_LIBRARIES)


def jni_type(value: lldb.SBValue) -> str | None:
    pointee = value.GetType().GetCanonicalType().GetPointeeType().GetUnqualifiedType().GetName() or ""
    return POINTEES.get(re.sub(r"\b(const|struct) ", "", pointee))


def _provide(target: lldb.SBTarget, on: bool) -> None:
    if on and not has_provider(target):
        error = lldb.SBError()
        number = target.RegisterScriptedFrameProvider(f"{_PLUGIN}.FrameProvider", lldb.SBStructuredData(), error)
        if error.Success():
            _providers.append((target, number))
    for served in [] if on else [pair for pair in _providers if pair[0] == target]:
        _providers.remove(served)
        target.RemoveScriptedFrameProvider(served[1])


def _frame_format(debugger: lldb.SBDebugger) -> str:
    lines = lldb.SBDebugger.GetInternalVariableValue("frame-format", debugger.GetInstanceName())
    return "\n".join(lines).removeprefix('"').removesuffix('"').replace("\\`", "`")


def _execute(debugger: lldb.SBDebugger, command: str) -> str:
    result = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().HandleCommand(command, result)
    return str(result.GetOutput() or "")
