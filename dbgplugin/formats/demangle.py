"""Turns the linker's name for a C++ or Rust function into its qualified name, as `c++filt -p` does."""

from __future__ import annotations

import re
import sys
from functools import lru_cache
from typing import Any

# A substitution repeats an earlier part, so a name can expand exponentially in their number.
_MAX_SUBSTITUTIONS = 24
_SUBSTITUTION = re.compile(r"S[0-9A-Z]{0,2}_")
_RUST = re.compile(r"_R[0-9A-Z]|_ZN.*17h[0-9a-f]{16}E")
_INTEGER_SUFFIXES = {"int": "", "unsigned int": "u", "long": "l", "unsigned long": "ul"}


@lru_cache(maxsize=4096)
def demangle(symbol: str) -> str:
    """A name that cannot be read comes back as it is. The suffix of a clone, such as `.cold`, is kept."""
    if _RUST.match(symbol):
        return _thorough(symbol) or _quick(symbol.partition(".llvm.")[0]) or symbol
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


def _thorough(mangled: str) -> str | None:
    """This one reads everything, but takes 45 ms to load and needs Python 3.11."""
    if sys.version_info >= (3, 11):
        try:
            import demangle as library

            return str(library.signature(mangled).qualified_name)
        except ImportError:  # the package was installed by an older Python than this debugger's
            return None
        except library.DemanglingError:
            return None
    return None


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
