"""Chooses the native frames whose inlined functions are read, beyond those of small libraries, which always are."""

from __future__ import annotations

from collections.abc import Container

from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.walk import Stack, Walk
from dbgplugin.native.unwind.naming import with_inlines
from dbgplugin.process.module import Module
from dbgplugin.process.process import Process

# Every thread starts and dies in these. Opening libc's .debug_info takes half as long as a small walk.
_RUNTIME = (Owner.JVM, Owner.LIBC, Owner.LOADER)


def add_inlines(process: Process, walk: Walk, options: WalkOptions) -> None:
    known: dict[tuple[Site, int], Site] = {}

    def read(stack: Stack, skipped: Container[Module]) -> None:
        for frame in stack.frames:
            site = frame.site
            if site.inlines_unread or (site.kind == Kind.NATIVE and site.file is None):
                place = _, address = site, frame.registers.lookup_pc
                if place not in known:
                    module = process.modules.at(address)
                    if module is None or module in skipped:
                        continue
                    known[place] = with_inlines(site, module, address)
                frame.site = known[place]

    runtime = {module for module in process.modules if owner_of(module.name) in _RUNTIME and not options.inlines}
    whole = walk.unabridged or walk
    for crash in filter(None, (whole.crash, *whole.other_crashes)):
        stacks = [stack for one in (walk.unabridged, walk) if one for stack in one.threads if stack.tid == crash.tid]
        # A signal that was sent only ever stops a thread in a system call.
        has_fault = crash.frame is not None and crash.address is not None
        faulting = stacks[0].frames[crash.frame or 0].site.module if has_fault else None
        for stack in stacks:
            read(stack, {module for module in runtime if module.name != faulting})
    if options.inlines or options.explains:
        for stack in walk.threads:
            read(stack, runtime)
