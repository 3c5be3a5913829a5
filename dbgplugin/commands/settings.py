"""`signals` and `bt`: the settings of the plugin."""

from __future__ import annotations

from dbgplugin.commands.debugger import Debugger
from dbgplugin.commands.output import Output


def signals(host: Debugger, setting: str) -> Output:
    host.pass_signals(setting == "on")
    if setting == "on":
        return Output(["The JVM's own signals now pass. A crash still stops the program.\n"])
    return Output(["The JVM's own signals are treated as they were before.\n"])


def backtrace(host: Debugger, setting: str | None) -> Output:
    return Output([f"Java frames in {host.name}'s own backtrace are {host.show_java_frames(setting)}.\n"])
