"""gdb's breakpoints, as `jstack-walk break` needs them.

A script cannot add a location to a breakpoint. So each is set on a name, and small symbol files give that name to
more addresses. Its number, condition, commands and counts are then gdb's own.
"""

from __future__ import annotations

import atexit
import os
import re
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import gdb

from dbgplugin.commands.debugger import Hook, Test
from dbgplugin.commands.hit import Hit
from dbgplugin.formats.elf import aliases
from dbgplugin.frontends.gdb.hooks import writable
from dbgplugin.frontends.gdb.sessions import GdbSessions
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.render.escape import printable
from dbgplugin.targets.gdb.target import read_registers, tid_of

_T = TypeVar("_T")
_CONDITION = "_jstack_walk_wanted"
# Newer gdbs abort at the unloading of a symbol file through which a breakpoint has a line of a file that stays.
_UNLOADS_SAFELY = int(re.findall(r"\d+(?=\.)", gdb.VERSION)[0]) < 14


class GdbBreakpoints:
    def __init__(self, debugger: GdbSessions) -> None:
        self._debugger = debugger
        self._wanted: Mapping[int | str, Hook] = {}
        self._hooks: dict[int | str, _Hooked] = {}
        self._tests = _Tests(self._at_hit)
        self._files: list[_Aliases] = []
        self._has_condition: set[int] = set()  # those that the user has left enabled, and given one
        self._spares: list[gdb.Breakpoint] = []
        gdb.events.new_objfile.connect(self._on_load)
        gdb.events.breakpoint_modified.connect(self._on_change)
        gdb.events.exited.connect(self._on_exit)

    def create(self, name: str, addresses: Sequence[int], tid: int | None) -> int:
        self.extend(0, name, addresses)
        made = gdb.Breakpoint(name, temporary=tid is not None)
        for thread in gdb.selected_inferior().threads() if tid is not None else ():
            if tid_of(thread) == tid:
                made.thread = thread.global_num
        return made.number

    def extend(self, number: int, name: str, addresses: Sequence[int]) -> None:
        # gdb disables a pending breakpoint that is given a condition, as soon as it next fails to find its function.
        if number in self._has_condition:
            self.enable(number, True)
        unnamed = set(addresses) - _addresses_of(name)
        for address in sorted(filter(_needs_its_own, unnamed)):
            unnamed.remove(address)
            self._spares.append(gdb.Breakpoint(f"*{address:#x}"))
            self.say(f"A function in the program's own file needs a number of its own here: {self._spares[-1].number}.")
        for library in set(map(gdb.solib_name, unnamed)):
            within = sorted(address for address in unnamed if gdb.solib_name(address) == library)
            self._files.append(_Aliases(self._debugger.session().process.arch, name, within))

    def retract(self, addresses: Collection[int]) -> None:
        self._unload([file for file in self._files if file.addresses[0] in addresses])

    def _unload(self, files: list[_Aliases]) -> None:
        self._files = [file for file in self._files if file not in files]
        # gdb disables a breakpoint whose name is gone, unless it lay in the section of the file that went.
        last = [_Aliases(arch, name, [aliases.TEXT.start]) for name, arch in {(f.name, f.arch) for f in files}]
        for file in (*files, *last):
            file.unload()

    def enable(self, number: int, on: bool) -> bool:
        for made in _numbered(number):
            was, made.enabled = made.enabled, on
            return was
        return False

    def only_if(self, number: int, test: Test) -> None:
        self._tests.by_number[number] = test
        for made in _numbered(number):
            made.condition = f"${_CONDITION}({number})" + (f" && ({made.condition})" if made.condition else "")

    def exists(self, number: int) -> bool:
        return bool(_numbered(number))

    def set_hooks(self, hooks: Mapping[int | str, Hook]) -> None:
        self._wanted = hooks
        for place, hooked in self._hooks.items():
            if hooked.enabled != (place in hooks):
                hooked.enabled = place in hooks  # gdb lets none be deleted while it decides whether to stop
        for place in hooks.keys() - self._hooks.keys():
            # gdb would announce a pending breakpoint, even a hidden one.
            if isinstance(place, int) or _addresses_of(place):
                self._hooks[place] = _Hooked(place, self._on_hook)

    def say(self, line: str) -> None:
        gdb.write(writable(f"{printable(line)}\n"))

    def _on_hook(self, place: int | str) -> None:
        if place in self._wanted:
            self._at_hit(self._wanted[place])

    def _at_hit(self, call: Callable[[Hit], _T]) -> _T | None:
        debugger = self._debugger
        with debugger.unwinder.suspension():
            try:
                frame, session = gdb.newest_frame(), debugger.session()
                return call(Hit(session, debugger.selected_tid(), read_registers(session.process.arch, frame)))
            except (JstackWalkError, gdb.error) as error:
                self.say(f"jstack-walk: 'break' may miss a call: {error}")
        return None

    def _on_change(self, made: gdb.Breakpoint) -> None:
        (self._has_condition.add if made.enabled and made.condition else self._has_condition.discard)(made.number)

    def _on_load(self, event: gdb.NewObjFileEvent) -> None:
        if "jvm" in os.path.basename(event.new_objfile.filename or ""):
            self.set_hooks(self._wanted)

    def _on_exit(self, _: object) -> None:
        """Drops the hooks and the names at addresses, with which gdb would refuse to start the program again."""
        self._wanted = {place: hook for place, hook in self._wanted.items() if isinstance(place, str)}
        for place in [place for place in self._hooks if isinstance(place, int)]:
            self._hooks.pop(place).delete()
        while self._spares:
            if (spare := self._spares.pop()).is_valid():
                spare.delete()
        if self._files and not _UNLOADS_SAFELY:
            gdb.execute("nosharedlibrary", to_string=True)  # as the next run would
        self._unload(self._files)


def _needs_its_own(address: int) -> bool:
    """Whether a symbol file that named this function could not be unloaded, since the function's lines cannot."""
    return not _UNLOADS_SAFELY and not gdb.solib_name(address) and gdb.find_pc_line(address).symtab is not None


class _Aliases:
    """A symbol file that gdb has loaded, which gives a name to addresses in one library."""

    def __init__(self, arch: Arch, name: str, addresses: Sequence[int]) -> None:
        self.arch, self.name, self.addresses = arch, name, addresses
        self._file = tempfile.NamedTemporaryFile(prefix="jstack-walk-break-")  # noqa: SIM115
        atexit.register(self._file.close)  # gdb destroys none of Python's objects
        self._file.write(aliases.alias_file(arch, name, addresses))
        self._file.flush()
        gdb.execute(f"add-symbol-file {_quoted(self._file.name)}", to_string=True)

    def unload(self) -> None:
        with self._file, suppress(gdb.error):  # the user may have dropped all symbols
            gdb.execute(f"remove-symbol-file {_quoted(self._file.name)}", to_string=True)


def _quoted(path: str) -> str:
    return "".join(letter if letter.isalnum() or letter in "/-_" else f"\\{letter}" for letter in path)


def _numbered(number: int) -> list[gdb.Breakpoint]:
    return [made for made in gdb.breakpoints() if made.number == number]


def _addresses_of(name: str) -> set[int]:
    with suppress(gdb.error):
        return {line.pc for line in gdb.decode_line(name)[1] or ()}
    return set()


class _Hooked(gdb.Breakpoint):
    def __init__(self, place: int | str, on_hit: Callable[[int | str], None]) -> None:
        super().__init__(place if isinstance(place, str) else f"*{place:#x}", internal=True)
        self._place = place
        self._on_hit = on_hit

    def stop(self) -> bool:
        self._on_hit(self._place)
        return False


class _Tests(gdb.Function):
    """True if this call is one that the breakpoint with the given number is meant for."""

    def __init__(self, at_hit: Callable[[Test], bool | None]) -> None:
        super().__init__(_CONDITION)
        self.by_number: dict[int, Test] = {}
        self._at_hit = at_hit

    def invoke(self, *number: gdb.Value) -> bool:
        test = self.by_number.get(int(number[0])) if number else None
        return test is None or self._at_hit(test) is not False
