"""`jstack-walk slim`."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace

from dbgplugin.commands.new_file import SLIM_CORE, add_force_option, new_file
from dbgplugin.commands.parser import add_file_options, file_search, positive
from dbgplugin.commands.permissions import Permissions
from dbgplugin.inputs.cores import core_in
from dbgplugin.inputs.opening import open_input
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import WalkOptions
from dbgplugin.render.escape import printable
from dbgplugin.slim.shrink import shrink


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("core", metavar="CORE", nargs="?", help="a core, plain or compressed")
    source.add_argument("--pid", metavar="PID", type=positive, help="a live JVM, which is paused briefly and runs on")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the slim core to write")
    parser.add_argument("--locals", action="store_true", help="also keep what --locals shows, which may hold secrets")
    parser.add_argument("--virtual", action="store_true", help="also keep unmounted virtual threads")
    add_force_option(parser)
    add_file_options(parser)


def run(arguments: Namespace) -> int:
    options = WalkOptions(locals=arguments.locals, virtual=arguments.virtual)
    (_of_process if arguments.pid else _of_core)(arguments, options)
    return 0


def _of_core(arguments: Namespace, options: WalkOptions) -> None:
    source, output = arguments.core, arguments.output
    search = file_search(arguments, source)
    with new_file(output, SLIM_CORE, [source], arguments.force) as new, open_input(source, search, True) as bundle:
        new.protect(search.exe)
        if os.path.isdir(source):
            new.comes_from(bundle.core)
        with core_in(bundle, progress=True) as core:
            warnings, size = shrink(core, new.file, options), new.file.tell()
    _tell(output, warnings, size, f"{core.file.size / (1 << 20):,.1f} MiB")


def _of_process(arguments: Namespace, options: WalkOptions) -> None:
    if sys.platform != "linux":
        raise InputError("slim cores can be made only of processes on Linux", "save 'jstack-walk pid PID --json'")
    from dbgplugin.commands import live
    from dbgplugin.slim.live_core import shrink_live

    with new_file(arguments.output, SLIM_CORE, force=arguments.force) as new, live.reading(arguments) as jvm:
        memory = jvm.process.memory_status()
        new.sources.append(Permissions(memory.st_mode, memory.st_uid, memory.st_gid))
        warnings, size = shrink_live(jvm, new.file, options), new.file.tell()
    _tell(arguments.output, warnings, size, f"process {arguments.pid}")


def _tell(output: str, warnings: list[str], size: int, origin: str) -> None:
    for warning in warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    print(printable(f"Wrote {output}: {size / (1 << 20):,.1f} MiB, from {origin}"))
