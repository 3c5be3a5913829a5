"""The methods through which Java code can touch any address."""

from __future__ import annotations

_CLASSES = ("sun.misc.Unsafe", "jdk.internal.misc.Unsafe", "jdk.internal.misc.ScopedMemoryAccess")
_ACCESSES = ("get", "put", "copy", "setMemory", "compareAnd", "weakCompare", "freeMemory", "reallocate", "vectorized")


def is_unsafe_access(class_name: str | None, method: str | None) -> bool:
    return class_name in _CLASSES and method is not None and method.startswith(_ACCESSES) and method != "getUnsafe"


def is_unsafe_entry(symbol: str | None) -> bool:
    """Whether a function of the JVM's is the native half of such a method."""
    owner, _, name = (symbol or "").partition("_")
    return owner == "Unsafe" and (name[:1].lower() + name[1:]).startswith(_ACCESSES)
