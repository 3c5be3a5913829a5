"""Checks the installed package, a debugger's Python, and the signature of a JDK for macOS."""

from __future__ import annotations

import re
import shlex
import sys
from importlib.util import find_spec

from dbgplugin.formats import demangler
from dbgplugin.formats.demangle import demangle
from dbgplugin.frontends.shell.doctor.check import last_line, output_of
from dbgplugin.memory import check_libraries
from dbgplugin.model.errors import InputError

_OLDEST_PYTHON = (3, 9)
_TELL_VERSION = "import sys; print('Python', *sys.version_info[:2])"
_ASKING = {
    "gdb": ("-nx", "-batch", "-ex", f"python {_TELL_VERSION}"),
    "lldb": ("-x", "-b", "-o", f"script {_TELL_VERSION}"),
}
_WITH_PYTHON = {
    "gdb": "install a gdb that is built with Python 3.9 or later, such as the package gdb in place of gdb-minimal",
    "lldb": "install lldb's Python 3.9 or later, as with 'apt install python3-lldb'",
}
XCODE = "run 'xcode-select --install', and put /usr/bin first on PATH"
_DEBUGGABLE = "com.apple.security.get-task-allow"


def names() -> str:
    if demangle("_ZN5codec6decodeEPKhm") != "codec::decode":
        raise InputError("C++ and Rust names stay mangled, as no demangler runs", demangler.HOW_TO_INSTALL)
    if find_spec(demangler.PACKAGE):
        return "C++ and Rust names are demangled"
    return f"the system's C++ runtime demangles C++ names; for Rust's and Microsoft's, {demangler.HOW_TO_INSTALL}"


def heap_reader() -> str:
    check_libraries()
    return "numpy and scipy are there, for 'jstack-walk memory'"


def debuggers_python(name: str, path: str) -> str:
    fix = XCODE if sys.platform == "darwin" else _WITH_PYTHON[name]
    said, errors = output_of(path, *_ASKING[name], fix=fix)
    found = re.search(r"^Python (\d+) (\d+)$", said, re.MULTILINE)
    if found is None:
        raise InputError(f"{path} cannot run Python: {last_line(errors or said)}", fix)
    if (int(found[1]), int(found[2])) < _OLDEST_PYTHON:
        raise InputError(f"{path} has Python {found[1]}.{found[2]}, which is too old", fix)
    return f"{path}, with Python {found[1]}.{found[2]}"


def signature(java: str) -> str:
    """Checks for the entitlement without which macOS writes no core, and lets no debugger into a hardened process."""
    entitlements, about = output_of("codesign", "--display", "--verbose", "--entitlements", ":-", java, fix=XCODE)
    if re.search(rf"{re.escape(_DEBUGGABLE)}</key>\s*<true", entitlements):
        return f"{java} may be debugged, and may leave a core"
    if "not signed at all" in about:
        return f"{java} is not signed, so nothing keeps a debugger out"
    flags = re.search(r"flags=0x[0-9a-f]+\(([^)]*)\)", about)
    if flags is None:
        raise InputError(f"the signature of {java} cannot be read: {last_line(about)}", "install the JDK again")
    effect = "no debugger may attach, and it leaves no core" if "runtime" in flags[1] else "it may leave no core"
    add = shlex.quote(f"Add :{_DEBUGGABLE} bool true")
    raise InputError(
        f"{java} lacks the entitlement get-task-allow, so {effect}",
        "copy the JDK, sign the launcher of the copy again, and run your program on that:\n"
        f"/usr/libexec/PlistBuddy -c {add} debug.plist\n"
        "codesign --force --sign - --entitlements debug.plist COPY/bin/java",
    )
