"""`jstack-walk slim`."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace

from dbgplugin.commands.new_file import new_file
from dbgplugin.commands.parser import add_file_options, file_search, positive
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import WalkOptions
from dbgplugin.render.escape import printable
from dbgplugin.slim.shrink import shrink
from dbgplugin.targets.core.opening import open_core


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("core", metavar="CORE", nargs="?", help="a core, plain or compressed")
    source.add_argument("--pid", metavar="PID", type=positive, help="a live JVM, which is paused briefly and runs on")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the slim core to write")
    parser.add_argument("--locals", action="store_true", help="also keep what --locals shows, which may hold secrets")
    parser.add_argument("--virtual", action="store_true", help="also keep unmounted virtual threads")
    add_file_options(parser)


def run(arguments: Namespace) -> int:
    options = WalkOptions(locals=arguments.locals, virtual=arguments.virtual)
    (_of_process if arguments.pid else _of_core)(arguments, options)
    return 0


def _of_core(arguments: Namespace, options: WalkOptions) -> None:
    source, output = arguments.core, arguments.output
    if os.path.exists(source) and os.path.exists(output) and os.path.samefile(source, output):
        raise InputError(f"{output} is the original core, which is never overwritten", "name another file with -o")
    with open_core(source, file_search(arguments, source)) as core:
        original = os.stat(source if os.path.isfile(source) else core.path)  # it may be in a folder or a pipe
        with new_file(output, like=original) as file:
            warnings, size = shrink(core, file, options), file.tell()
    _tell(output, warnings, size, f"{core.file.size / (1 << 20):,.1f} MiB")


def _of_process(arguments: Namespace, options: WalkOptions) -> None:
    if sys.platform != "linux":
        raise InputError("slim cores can be made only of processes on Linux", "save 'jstack-walk pid PID --json'")
    from dbgplugin.commands import live
    from dbgplugin.slim.live_core import shrink_live

    with live.reading(arguments) as jvm:
        with new_file(arguments.output, like=jvm.process.memory_status()) as file:
            warnings, size = shrink_live(jvm, file, options), file.tell()
        _tell(arguments.output, warnings, size, f"process {arguments.pid}")


def _tell(output: str, warnings: list[str], size: int, origin: str) -> None:
    for warning in warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    print(printable(f"Wrote {output}: {size / (1 << 20):,.1f} MiB, from {origin}"))
