"""Turns the linker's name for a C++ or Rust function into its qualified name, as `c++filt -p` does."""

from __future__ import annotations

import os
import re
from functools import cache, lru_cache
from typing import Any

# A substitution repeats an earlier part, so a name can expand exponentially in their number.
_MAX_SUBSTITUTIONS = 24
_SUBSTITUTION = re.compile(r"S[0-9A-Z]{0,2}_")
_RUST = re.compile(r"_R[0-9A-Z]")
_OLD_RUST = re.compile(r"(_ZN.*)17h[0-9a-f]{16}E(\..*)?")
_RUST_ESCAPE = re.compile(r"(?:(?:^|(?<=::))_)?\$(SP|BP|RF|LT|GT|LP|RP|C|u0?[0-9a-f]{2,5})\$")
_RUST_SIGNS = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),"))
_MANGLED = re.compile(r"_[ZR][\w$.]{1,16384}", re.ASCII)
# GNU's, which would show Rust's hashes without -i; then LLVM's, which is also the c++filt of a Mac.
_DEMANGLERS = (("c++filt", "-p", "-n", "-i"), ("c++filt", "-p", "-n"), ("llvm-cxxfilt", "-p", "-n"))
_WITHIN_A_SECOND = ("/bin/sh", "-c", 'ulimit -c 0; ulimit -t 1; exec "$@"', "sh")
_LONGEST_NAME = 1 << 16
_INTEGER_SUFFIXES = {"int": "", "unsigned int": "u", "long": "l", "unsigned long": "ul"}


@lru_cache(maxsize=4096)
def demangle(symbol: str) -> str:
    """A name that cannot be read comes back as it is. The suffix of a clone, such as `.cold`, is kept."""
    if _RUST.match(symbol):
        return _thorough(symbol.partition(".")[0]) or symbol
    if (old := _OLD_RUST.fullmatch(symbol)) and (path := _quick(old[1] + "E")):
        path = path.replace("..", "::")
        return _RUST_ESCAPE.sub(lambda sign: _RUST_SIGNS.get(sign[1]) or chr(int(sign[1][1:], 16)), path)
    if not symbol.startswith("_Z"):
        return symbol
    mangled, dot, clone = symbol.partition(".")
    name = _quick(mangled) or _thorough(mangled)
    return name + dot + clone if name else symbol


def _quick(mangled: str) -> str | None:
    """This library loads in 3 ms on any Python, and reads all but lambdas, local classes and template expressions."""
    import itanium_demangler

    if len(_SUBSTITUTION.findall(mangled)) > _MAX_SUBSTITUTIONS:
        return None
    try:
        tree = itanium_demangler.parse(mangled)
        name = str(_tidy(_without_signature(tree))) if tree else None
    except (NotImplementedError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return None  # how it reports what it cannot read
    if name is None or re.search(r"[{]|<\w*Node ", name):
        return None  # how it prints what it could not resolve
    return name.replace("_GLOBAL__N_1", "(anonymous namespace)").replace(" thunk for ", " thunk to ")


def lacks_demangler(name: str) -> bool:
    """Whether what `demangle` gave is still mangled for want of the system's demangler."""
    return _MANGLED.fullmatch(name) is not None and _system_demangler() is None


def _thorough(mangled: str) -> str | None:
    """The system's demangler reads the rest, and Rust's newer names. As a program, it cannot crash a debugger."""
    command = _system_demangler() if _MANGLED.fullmatch(mangled) else None
    name = _output(*command, mangled) if command else None
    return re.sub("(?<=>) (?=>)", "", name) if name and name != mangled else None


@cache
def _system_demangler() -> tuple[str, ...] | None:
    from shutil import which

    folders = os.pathsep.join([*os.get_exec_path(), os.defpath])
    commands = ((path, *flags) for name, *flags in _DEMANGLERS if (path := which(name, path=folders)))
    return next((command for command in commands if _output(*command, "_Z1fv") == "f"), None)


def _output(*command: str) -> str | None:
    from subprocess import DEVNULL, PIPE, Popen

    try:
        with Popen([*_WITHIN_A_SECOND, *command], stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL) as child:
            line = child.stdout.readline(_LONGEST_NAME) if child.stdout else b""
    except OSError:
        return None
    return line[:-1].decode(errors="replace") if line.endswith(b"\n") else None


def _without_signature(node: Any) -> Any:
    if node.kind in ("nonvirt_thunk", "virt_thunk", "transaction_clone"):
        return node._replace(value=_without_signature(node.value))
    node = node.name if node.kind == "func" else node
    while node.kind in ("cv_qual", "lvalue", "rvalue"):
        node = node.value
    return node


def _tidy(node: Any) -> Any:
    """Spells constructors, destructors and constants as debuggers do."""
    from itanium_demangler import Node

    if node.kind == "literal":
        kind, value = str(_tidy(node.ty)), str(node.value).replace("n", "-")
        if kind == "bool":
            return Node("name", "false" if value == "0" else "true")
        return Node("name", value + _INTEGER_SUFFIXES[kind] if kind in _INTEGER_SUFFIXES else f"({kind}){value}")
    if node.kind == "qual_name":
        parts, owner = [], ""
        for part in node.value:
            if part.kind in ("ctor", "dtor"):
                part = Node("name", "~" * (part.kind == "dtor") + owner)
            elif part.kind != "tpl_args":
                owner = str(part.value)
            parts.append(part)
        node = Node("qual_name", tuple(parts))
    return node.map(_tidy)
