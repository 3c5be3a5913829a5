"""The shell's commands on a live JVM, with no debugger."""

from __future__ import annotations

import gc
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from dbgplugin.commands import explain
from dbgplugin.commands.output import Output, present
from dbgplugin.commands.parser import file_search, walk_options
from dbgplugin.commands.pc import describe
from dbgplugin.diagnose.diagnosis import diagnosed_report
from dbgplugin.diagnose.readings import compared
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.report import Report
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Style
from dbgplugin.survey.live import LiveJvm
from dbgplugin.survey.report import report_of
from dbgplugin.targets.live import access, tasks

SECONDS_BETWEEN_READINGS = 1.0


@contextmanager
def reading(arguments: Namespace) -> Iterator[LiveJvm]:
    """A JVM that died meanwhile makes the command fail, once what was read of it has been given."""
    gc.disable()  # a walk makes many objects, and a collection must not fall in the pause
    with LiveJvm(arguments.pid, file_search(arguments)) as jvm:
        yield jvm
    if jvm.has_died:
        raise access.died(arguments.pid)


def examine(jvm: LiveJvm, arguments: Namespace, style: Style) -> Output:
    """A walk, an explanation, or what is at an address."""
    if arguments.query == "explain":
        return explain.present(_seen_twice(jvm, walk_options(arguments)), arguments, style)
    if arguments.query == "pc":
        answer = jvm.read(lambda session: describe(session, arguments.address), None)
        for warning in answer.warnings:
            print(printable(f"warning: {warning}"), file=sys.stderr)
        return Output([answer.result + "\n"])
    return present(jvm.walk(walk_options(arguments)), arguments, style)


def _seen_twice(jvm: LiveJvm, options: WalkOptions) -> Report:
    """A second reading tells a hang from a passing wait, unless the JVM cannot have run in between."""
    process = jvm.process
    was_stopped = tasks.is_stopped(process.pid)
    first, first_at = jvm.walk(options), process.timed_at
    if was_stopped:
        first.warnings.append(f"the process is stopped, so no thread runs; 'kill -CONT {process.pid}' lets it go on")
    elif not first.crash and not jvm.has_died:
        earlier = report_of(first)
        time.sleep(max(first_at + SECONDS_BETWEEN_READINGS - time.monotonic(), 0))
        try:
            second = jvm.walk(options)
        except InputError:
            if not process.has_ended():
                raise
            first.warnings.append(jvm.note_death())
        else:
            return compared(earlier, report_of(second), process.timed_at - first_at)
    return diagnosed_report(first)
