"""`jstack-walk slim`."""

from __future__ import annotations

import os
import sys

from dbgplugin.commands.new_file import SLIM_CORE, new_file
from dbgplugin.commands.output import Output
from dbgplugin.commands.permissions import Permissions
from dbgplugin.commands.sources import Source, live
from dbgplugin.inputs.cores import core_in
from dbgplugin.inputs.opening import open_input
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.records import replace
from dbgplugin.render.escape import printable
from dbgplugin.slim import live_core
from dbgplugin.slim.shrink import shrink


def run(
    source: Source, options: WalkOptions, search: FileSearch, output: str, core: str | None, force: bool = False
) -> Output:
    if core is None:
        return _of_process(source, options, output, force)
    return _of_core(core, options, replace(search, core_folder=os.path.dirname(os.path.abspath(core))), output, force)


def _of_core(source: str, options: WalkOptions, search: FileSearch, output: str, force: bool) -> Output:
    with new_file(output, SLIM_CORE, [source], force) as new, open_input(source, search, True) as bundle:
        new.protect(search.exe)
        if os.path.isdir(source):
            new.comes_from(bundle.core)
        with core_in(bundle, progress=True) as core:
            warnings, size = shrink(core, new.file, options), new.file.tell()
    return _written(output, warnings, size, f"{core.file.size / (1 << 20):,.1f} MiB")


def _of_process(source: Source, options: WalkOptions, output: str, force: bool) -> Output:
    if sys.platform != "linux":
        raise InputError("slim cores can be made only of processes on Linux", "save 'jstack-walk pid PID --json'")
    assert isinstance(source, live.LiveSource)
    with new_file(output, SLIM_CORE, force=force) as new:
        with source.opened() as jvm:
            memory = jvm.process.memory_status()
            new.sources.append(Permissions(memory.st_mode, memory.st_uid, memory.st_gid))
            warnings, size = live_core.shrink_live(jvm, new.file, options), new.file.tell()
        source.check_alive()
    return _written(output, warnings, size, f"process {jvm.process.pid}")


def _written(output: str, warnings: list[str], size: int, origin: str) -> Output:
    for warning in warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    return Output([printable(f"Wrote {output}: {size / (1 << 20):,.1f} MiB, from {origin}") + "\n"])
