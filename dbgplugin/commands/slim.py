"""`jstack-walk slim`."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace

from dbgplugin.commands.new_file import new_file
from dbgplugin.commands.parser import add_file_options, file_search
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import WalkOptions
from dbgplugin.render.escape import printable
from dbgplugin.slim.shrink import shrink
from dbgplugin.targets.core.opening import open_core


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("core", metavar="CORE", help="an ELF core, plain or compressed")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the slim core to write")
    parser.add_argument("--locals", action="store_true", help="also keep what --locals shows, which may hold secrets")
    parser.add_argument("--virtual", action="store_true", help="also keep unmounted virtual threads")
    add_file_options(parser)


def run(arguments: Namespace) -> int:
    source, output = arguments.core, arguments.output
    if os.path.exists(source) and os.path.exists(output) and os.path.samefile(source, output):
        raise InputError(f"{output} is the original core, which is never overwritten", "name another file with -o")
    with open_core(source, file_search(arguments, source)) as core, new_file(output, like=os.stat(source)) as file:
        warnings = shrink(core, file, WalkOptions(locals=arguments.locals, virtual=arguments.virtual))
        size = file.tell()
    for warning in warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    print(printable(f"Wrote {output}: {size / (1 << 20):,.1f} MiB, from {core.file.size / (1 << 20):,.1f} MiB"))
    return 0
