"""Runs the demangling library in a child process, which is asked one name at a time.

The library is compiled for the Python that installed it, so a debugger's cannot import it. And names come from the
target: a hostile one can make a demangler run for hours or overflow its stack, which then ends only the child.

Where the library is not installed, for want of a wheel, the child asks the system's C++ runtime.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from threading import Lock
from typing import TYPE_CHECKING

from dbgplugin.model import host

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from subprocess import Popen

PACKAGE = "multi_demangle"
_COMPILED_PACKAGES = (PACKAGE, "lz4")  # the second is installed everywhere
HOW_TO_INSTALL = "run 'pip install multi-demangle' in jstack-walk's environment, which may need Rust"
HOW_TO_CHECK = "'jstack-walk doctor' checks the demangler" if host.CAN_DEBUG else "the demangler needs Python 3.10"
WITH_SIGNATURE = "\t"  # begins an answer of the C++ runtime's, which has the return type and the parameters
_MOST_DEATHS = 5  # of children in a row; each may have taken its second
_CHILD = f"""
import sys
{host.DEADLINE_SOURCE}
sys.path.append(sys.argv[1])
try:
    from {PACKAGE} import DemangleOptions, demangle_symbol
    def demangled(symbol): return demangle_symbol(symbol.decode(), options=DemangleOptions.name_only())
except ImportError:
    import ctypes
    ask = ctypes.CDLL("/usr/lib/libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6")["__cxa_demangle"]
    ask.restype = ctypes.c_char_p
    def demangled(symbol):
        name = ask(symbol, None, None, None)
        return {WITH_SIGNATURE!r} + name.decode() if name else ""
for line in sys.stdin.buffer:
    die_after(1)
    name = demangled(line[:-1])
    die_after(0)
    sys.stdout.buffer.write(name[:65536].replace("\\n", " ").encode() + b"\\n")
    sys.stdout.buffer.flush()
"""


class Demangler:
    def __init__(self) -> None:
        # Given the package's folder. A debugger, whose own program is no Python, replaces it.
        self.find_python: Callable[[str], str | None] = lambda package: sys.executable
        self.find_package: Callable[[str], ModuleSpec | None] = find_spec  # and this, to look where we are installed
        self._children: dict[int, Popen[bytes]] = {}  # by our pid, since a fork must not share its parent's
        self.has_failed = False  # to answer, for any name so far
        self._deaths = 0
        self._lock = Lock()

    def start(self) -> None:
        """Starts the child ahead of the first question."""
        with suppress(OSError):
            if os.getpid() not in self._children and (child := self._start()):
                self._children[os.getpid()] = child

    def ask(self, symbol: str) -> str | None:
        """Returns the library's name for a symbol that has no line end in it, or None if the child gave none."""
        if self._deaths >= _MOST_DEATHS:
            return None
        with self._lock:
            # Put back only with its answer read, so that an interrupt cannot leave that for the next question.
            child, answer = self._children.pop(os.getpid(), None), b""
            with suppress(OSError):
                child = child if child and child.poll() is None else self._start()
                if child and child.stdin and child.stdout:
                    os.write(child.stdin.fileno(), symbol.encode(errors="replace") + b"\n")
                    answer = child.stdout.readline()
            if not (child and answer.endswith(b"\n")):
                self.has_failed, self._deaths = True, self._deaths + 1
                return None
            self._children[os.getpid()], self._deaths = child, 0
            self.has_failed = self.has_failed or answer == b"\n"
            return answer[:-1].decode()

    def stop(self) -> None:
        """Ends the child. As an orphan it would stay a zombie in a container whose first process is the JVM."""
        if child := self._children.pop(os.getpid(), None):
            with child:
                child.kill()

    def _start(self) -> Popen[bytes] | None:
        from subprocess import DEVNULL, PIPE, Popen  # every start of a debugger loads this module

        if not (found := installing_python()):
            return None
        python, packages = found
        atexit.unregister(self.stop)  # of an earlier child
        atexit.register(self.stop)
        command = python, "-I", "-S", "-c", _CHILD, packages
        # In a session of its own, Ctrl-C at the debugger's prompt does not reach it.
        return Popen(
            command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True, creationflags=host.CHILD_FLAGS
        )


DEMANGLER = Demangler()


def installing_python() -> tuple[str, str] | None:
    """Finds the Python that our compiled dependencies were installed for, and the folder that has them."""
    for name in _COMPILED_PACKAGES:
        spec = DEMANGLER.find_package(name)
        if spec and spec.origin and (python := DEMANGLER.find_python(package := os.path.dirname(spec.origin))):
            return python, os.path.dirname(package)
    return None
