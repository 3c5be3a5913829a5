"""The methods through which Java code can touch any address."""

from __future__ import annotations

_CLASSES = ("sun.misc.Unsafe", "jdk.internal.misc.Unsafe", "jdk.internal.misc.ScopedMemoryAccess")
_ACCESSES = ("get", "put", "copy", "setMemory", "compareAnd", "weakCompare", "freeMemory", "reallocate", "vectorized")


def is_unsafe_access(class_name: str | None, method: str | None) -> bool:
    return class_name in _CLASSES and method is not None and method.startswith(_ACCESSES) and method != "getUnsafe"
