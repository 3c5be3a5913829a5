"""Turns the linker's name for a C++ or Rust function into its qualified name, spelled as by `c++filt -p`."""

from __future__ import annotations

import re
from functools import lru_cache

from dbgplugin.formats.demangler import DEMANGLER, WITH_SIGNATURE
from dbgplugin.model.patterns import lazy_pattern

# Itanium C++ and older Rust, newer Rust, and Microsoft's C++.
_MANGLED = lazy_pattern(r"(?:_Z|_R[0-9A-Z]|\?)[^\s\0]{1,16384}")
_OLD_RUST = lazy_pattern(r"(_ZN.*17h[0-9a-f]{16}E)(\..*)?")
# Spaces between brackets, the comma before an empty pack of arguments, and the qualifiers of a method.
_SURPLUS = lazy_pattern(r"(?<=>) (?=>)|(?<=<) (?=<)|, (?=>)|(?<=operator\(\)) const$| &&?$")
_QUALIFIERS = lazy_pattern(r"( const| volatile| &&?){0,3}$")
_SUFFIXES = {"long": "l", "unsigned long": "ul", "unsigned int": "u"}
_STREAMS = r"std::basic_(istream|ostream|iostream)<char, std::char_traits<char>>"


@lru_cache(maxsize=4096)
def demangle(symbol: str) -> str:
    """Demangles a symbol, or returns it as it is. The suffix of a C++ clone, such as `.cold`, is kept."""
    if not is_mangled(symbol):
        return symbol
    mangled, dot, clone = symbol.partition(".")
    old_rust = _OLD_RUST.fullmatch(symbol) if "17h" in symbol else None  # which has dots inside
    mangled = old_rust[1] if old_rust else mangled
    name = DEMANGLER.ask(mangled)
    if not name or name == mangled:
        return symbol
    if name.startswith(WITH_SIGNATURE):
        name = without_signature(name[1:]) or name[1:]
        name = re.sub(r"::h[0-9a-f]{16}$", "", name) if old_rust else name
    return name if old_rust or symbol.startswith("_R") else respelled(name) + dot + clone


def is_mangled(name: str) -> bool:
    return _MANGLED.fullmatch(name) is not None


def without_signature(name: str) -> str | None:
    """Takes the return type and the parameters off a C++ function's name; None if it has no parameters."""
    bare, depth = _QUALIFIERS.sub("", name), 0
    if not bare.endswith(")"):
        return None
    for end in reversed(range(len(bare))):
        depth += (bare[end] == ")") - (bare[end] == "(")
        if not depth:
            break
    name, start = bare[:end] or bare, 0
    if name.endswith(">"):  # only a template's name comes with its return type
        for index, character in enumerate(name.partition("operator")[0]):
            depth += (character in "<(") - (character in ">)")
            start = index + 1 if character == " " and not depth else start
    return name[start:]


def respelled(name: str) -> str:
    """Changes the library's spelling of a C++ name to that of debuggers and of stored reports."""
    if name.replace("::", "_").isidentifier():  # as most are
        return name
    name = _SURPLUS.sub("", name).replace("`anonymous namespace'", "(anonymous namespace)")
    name = re.sub(_STREAMS, r"std::\1", name)
    name = re.sub(r"\((long|unsigned long|unsigned int)\)(-?\d+)", lambda found: found[2] + _SUFFIXES[found[1]], name)
    if thunk := re.fullmatch(r"\{virtual override thunk\(\{(virtual )?offset\([^)]*\)\}, (.*)\)\}", name):
        return f"{thunk[1] or 'non-virtual '}thunk to {thunk[2]}"
    return name
