"""The shell's commands on a live JVM, with no debugger."""

from __future__ import annotations

import gc
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from dbgplugin.commands.output import Output, present
from dbgplugin.commands.parser import file_search, walk_options
from dbgplugin.commands.pc import describe
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Style
from dbgplugin.targets.live import access
from dbgplugin.walk.live import LiveJvm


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
    if arguments.query == "pc":
        answer = jvm.read(lambda session: describe(session, arguments.address), None)
        for warning in answer.warnings:
            print(printable(f"warning: {warning}"), file=sys.stderr)
        return Output([answer.result + "\n"])
    return present(jvm.walk(walk_options(arguments)), arguments, style)
