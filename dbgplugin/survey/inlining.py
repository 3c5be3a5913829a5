"""Reads the inlined functions of the native frames that need them. Those of small libraries are always read."""

from __future__ import annotations

from collections.abc import Container, Sequence

from dbgplugin.model.frames import Kind, Site, site_of
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.stack import Stack
from dbgplugin.native.unwind.naming import with_inlines
from dbgplugin.process.module import Module
from dbgplugin.process.process import Process
from dbgplugin.survey.fault import Fault

# Every thread starts and dies in these. Opening libc's .debug_info takes half as long as a small walk.
_RUNTIME = (Owner.JVM, Owner.LIBC, Owner.LOADER)


def add_inlines(process: Process, stacks: Sequence[Stack], faults: Sequence[Fault], options: WalkOptions) -> None:
    known: dict[tuple[Site, int], Site] = {}
    final: set[Site] = set()  # those that stay as they are

    def read(stack: Stack, skipped: Container[Module]) -> None:
        for frame in () if final.issuperset(map(site_of, stack.own_frames)) else stack.own_frames:
            site = frame.site
            if site.inlines_unread or (site.kind == Kind.NATIVE and site.file is None):
                place = _, address = site, frame.registers.lookup_pc
                if place not in known:
                    module = process.modules.at(address)
                    known[place] = site if module is None or module in skipped else with_inlines(site, module, address)
                frame.site = known[place]
            if frame.site is site:
                final.add(site)

    runtime = {module for module in process.modules if owner_of(module.name) in _RUNTIME and not options.inlines}
    for fault in faults:
        # A signal that was sent only ever stops a thread in a system call.
        has_fault = fault.frames and fault.signal and fault.signal.address is not None
        faulting = fault.frames[0].site.module if has_fault else None
        for stack in (fault.stack, *(stack for stack in stacks if stack.tid == fault.tid)):
            read(stack, {module for module in runtime if module.name != faulting})
        known.clear()
        final.clear()
    for stack in stacks if options.inlines or options.thorough else ():
        read(stack, runtime)
