"""Names, lines and inlined calls from a PDB, which Sentry's `symbolic` reads in a child process.

The library is compiled, so a debugger's Python cannot import it. And a damaged file may crash it, which then ends only
the child.
"""

from __future__ import annotations

import json
import os
import weakref
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from dbgplugin.formats.demangle import respelled, without_signature
from dbgplugin.formats.demangler import installing_python
from dbgplugin.formats.files import File
from dbgplugin.formats.pe.headers import CodeView
from dbgplugin.model import host
from dbgplugin.model.debug_info import InlinedCall, SourceLine, Symbol
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.names import base_name
from dbgplugin.model.records import NamedTuple

HOW_TO_INSTALL = "run 'pip install symbolic' in jstack-walk's environment; it has wheels for Linux and macOS"
_MAGIC = b"Microsoft C/C++ MSF 7.00"
_MOST_SECONDS = 300  # for the largest file to be indexed
_CHILD = f"""
import json, sys
from faulthandler import dump_traceback_later as die_after
def say(answer): print(json.dumps(answer), flush=True)
sys.path.append(sys.argv[1])
die_after({_MOST_SECONDS}, exit=True)
try:
    from symbolic.debuginfo import Archive, id_from_breakpad
except ImportError:
    sys.exit(say("no library"))
pdb = next(Archive.open(sys.argv[2]).iter_objects())
if pdb.debug_id != id_from_breakpad(sys.argv[3]):
    sys.exit(say("other build"))
index = pdb.make_symcache()
die_after(1e6, exit=True)
say("ready")
for line in sys.stdin:
    say([(found.symbol, found.sym_addr, found.full_path, found.line) for found in index.lookup(int(line))])
"""


class Place(NamedTuple):
    symbol: Symbol  # without a line, it may be only the last public name before the address
    line: SourceLine | None  # in the innermost function
    inlines: tuple[InlinedCall, ...]


class Pdb:
    """An open PDB. The cause of the CorruptError that opening may raise continues a sentence about the file."""

    def __init__(self, file: File, wanted: CodeView) -> None:
        if file.head(len(_MAGIC)) != _MAGIC:
            raise CorruptError("is no PDB")
        self._places: dict[int, Place | None] = {}
        self._arguments = os.path.abspath(file.path), wanted.key
        self._children: dict[int, Popen[str]] = {}  # by our pid, since a fork must not share its parent's
        state = self._start()
        if state == "no library":
            raise CorruptError("cannot be read without the package symbolic", HOW_TO_INSTALL)
        if state != "ready":
            raise CorruptError("is of a different build" if state == "other build" else "is cut short or damaged")

    def _start(self) -> Any:
        if not (found := installing_python()):
            return "no library"
        python, packages = found
        command = python, "-I", "-S", "-c", _CHILD, packages, *self._arguments
        try:
            child = Popen(
                command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                text=True,
                start_new_session=True,
                creationflags=host.CHILD_FLAGS,
            )
        except OSError:
            return "no library"
        self._children[os.getpid()] = child
        weakref.finalize(self, _end, child, os.getpid())
        return _answer(child)

    def at(self, address: int) -> Place | None:
        """Looks up an RVA."""
        if address not in self._places:
            if os.getpid() not in self._children:
                self._start()
            rows = self._ask(address)
            if rows is None:
                raise CorruptError(f"the reader of {self._arguments[0]} has died")
            self._places[address] = _place(rows)
        return self._places[address]

    def _ask(self, address: int) -> Any:
        # Put back only with its answer read, so that an interrupt cannot leave that for the next question.
        child = self._children.pop(os.getpid(), None)
        if child is None or child.stdin is None:
            return None
        with suppress(OSError):
            os.write(child.stdin.fileno(), b"%d\n" % address)
        answer = _answer(child)
        self._children[os.getpid()] = child
        return answer


def _answer(child: Popen[str]) -> Any:
    line = child.stdout.readline() if child.stdout else ""
    return json.loads(line) if line.endswith("\n") else None


def _end(child: Popen[str], parent: int) -> None:
    if os.getpid() == parent:
        child.kill()
        child.communicate()


def _place(rows: list[tuple[str, int, str | None, int]]) -> Place | None:
    """Makes a place of the library's rows, one for each function from the innermost."""
    if not rows or not rows[-1][0]:
        return None
    lines = [SourceLine(base_name(path), line) if path and line else None for _, _, path, line in rows]
    inlines = tuple(InlinedCall(_name(row[0]) or None, called_at) for row, called_at in zip(rows, lines[1:]))
    return Place(Symbol(_name(rows[-1][0]), rows[-1][1]), lines[0], inlines)


def _name(written: str) -> str:
    """Spells a name as a demangled one is. The library adds a function's parameters, unless its name is mangled."""
    name = respelled(written)
    return without_signature(name) or name
