"""gdb's breakpoints, as `jstack-walk break` needs them."""

from __future__ import annotations

import os
from contextlib import suppress

import gdb

from dbgplugin.commands.debugger import Hook
from dbgplugin.frontends.gdb.sessions import GdbSessions
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.render.escape import printable
from dbgplugin.targets.gdb.target import read_registers


class GdbBreakpoints:
    def __init__(self, debugger: GdbSessions) -> None:
        self._debugger = debugger
        self._hooks: dict[str, _Hooked] = {}
        self._awaited: dict[str, Hook] = {}
        gdb.events.new_objfile.connect(self._on_load)
        gdb.events.exited.connect(self._drop_addresses)

    def at_name(self, name: str) -> int:
        return gdb.Breakpoint(name).number

    def at_function(self, address: int) -> int:
        """Sets one by the function's name where that is safe: gdb then skips the prologue, and finds it next run."""
        block = gdb.block_for_pc(address)
        while block and block.superblock and not (block.superblock.is_static or block.superblock.is_global):
            block = block.superblock  # out of what is inlined at the entry
        function = block.function if block else None
        if function and function.symtab:
            name = function.name.replace("(anonymous namespace)::", "").partition("(")[0]
            place = f"'{function.symtab.filename}':{name}"
            if _addresses_of(place) == [address]:
                return gdb.Breakpoint(place).number
        return gdb.Breakpoint(f"*{address:#x}").number

    def exists(self, number: int) -> bool:
        return any(breakpoint.number == number for breakpoint in gdb.breakpoints())

    def hook(self, key: str, address: int | None, hook: Hook) -> None:
        if key in self._hooks:
            return
        if address is None and not _addresses_of(key):
            self._awaited[key] = hook  # gdb would announce a pending breakpoint, even a hidden one
        else:
            self._hooks[key] = _Hooked(key if address is None else f"*{address:#x}", self._debugger, hook)

    def _on_load(self, event: gdb.NewObjFileEvent) -> None:
        if "jvm" in os.path.basename(event.new_objfile.filename or ""):
            for key, hook in self._awaited.copy().items():
                self.hook(key, None, hook)

    def _drop_addresses(self, _: object) -> None:
        """Deletes the hooks at addresses, with which gdb would refuse to start the program again."""
        for key, hooked in list(self._hooks.items()):
            if hooked.location != key:
                self._hooks.pop(key).delete()


def _addresses_of(place: str) -> list[int]:
    with suppress(gdb.error):
        return [line.pc for line in gdb.decode_line(place)[1] or ()]
    return []


class _Hooked(gdb.Breakpoint):
    def __init__(self, place: str, debugger: GdbSessions, hook: Hook) -> None:
        super().__init__(place, internal=True)
        self._debugger = debugger
        self._hook = hook

    def stop(self) -> bool:
        frame = gdb.newest_frame()
        with suppress(gdb.error), self._debugger.unwinder.suspension():
            try:
                session = self._debugger.session()
                self._hook(session, read_registers(session.process.arch, frame))
            except JstackWalkError as error:
                gdb.write(f"jstack-walk: 'break' may miss a native method: {printable(str(error))}\n")
        return False
