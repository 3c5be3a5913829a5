"""Runs the checks in order, and prints each as it ends."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from functools import partial

from dbgplugin.commands.arguments import DEBUGGERS
from dbgplugin.frontends.shell import launch
from dbgplugin.frontends.shell.doctor import cores, tools, trial
from dbgplugin.frontends.shell.doctor.check import Check, checked
from dbgplugin.frontends.shell.launcher import real_launcher
from dbgplugin.model.errors import InputError
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Role, Style

FAILED = 1
_MARKS = {True: "ok", False: "FAIL", None: "skip"}
_MARGIN = len("FAIL  Walk in lldb  ")


def run(java: str | None, debugger: str | None, style: Style) -> int:
    failures = 0
    for check in checks(java, debugger):
        failures += check.passed is False
        sys.stdout.writelines(_lines(check, style))
        sys.stdout.flush()
    print(f"\n{failures} of the checks failed." if failures else "\nNo check failed.")
    return FAILED if failures else 0


def _lines(check: Check, style: Style) -> Iterator[str]:
    label = f"{_MARKS[check.passed]:6}{check.subject}".ljust(_MARGIN)
    yield from style.wrapped(style.paint(Role.BAD, label) if check.passed is False else label, printable(check.finding))
    if check.fix:
        words, *commands = check.fix.split("\n")
        yield from style.wrapped("Fix: ".rjust(_MARGIN), printable(words))
        yield from (f"{' ' * _MARGIN}  {printable(command)}\n" for command in commands)  # whole, to be pasted


def checks(java: str | None, wanted: str | None) -> Iterator[Check]:
    is_mac = sys.platform == "darwin"
    yield checked("Names", tools.names)
    yield checked("Heap reader", tools.heap_reader)
    names = [wanted] if wanted else ["lldb"] if is_mac else [name for name in DEBUGGERS if launch.find(name)]
    usable: list[str | None] = []
    for name in names:
        yield (check := checked(name, partial(_debugger, name)))
        usable += [name] if check.passed else []
    if not names:
        yield checked("Debugger", partial(_debugger, None))
    yield checked("Cores", cores.on_macos if is_mac else cores.on_linux)
    yield (launcher := checked("Java", partial(real_launcher, java or _usual_java())))
    if not launcher.passed:
        yield Check("Walk", None, "there is no JVM to try; --java names one")
        return
    if is_mac:
        yield checked("Signature", partial(tools.signature, launcher.finding))
    else:
        yield Check("Signature", None, "only macOS asks for one")
    yield from _walks(launcher.finding, usable if is_mac else [None, *usable])


def _usual_java() -> str:
    home = os.environ.get("JAVA_HOME")
    return os.path.join(home, "bin", "java") if home and not shutil.which("java") else "java"


def _debugger(name: str | None) -> str:
    return tools.debuggers_python(*launch.choose(name))


def _walks(java: str, debuggers: list[str | None]) -> Iterator[Check]:
    if not debuggers:
        yield Check("Walk", None, "on macOS it needs lldb")
        return
    try:
        with trial.small_jvm(java) as pid:
            for name in debuggers:
                yield checked(f"Walk in {name}" if name else "Walk", partial(trial.walk, pid, name))
    except InputError as error:
        yield Check("Walk", False, error.cause, error.next_step)
