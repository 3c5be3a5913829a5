"""Spells the names of frames and files, sizes, counts and lists in the same way everywhere."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from dbgplugin.model.frames import Kind
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import Frame, Jvm

CUT = "\N{HORIZONTAL ELLIPSIS}"  # stands for the lost end of a line of text
PRIMITIVES = dict(zip("ZBCSIJFD", ("boolean", "byte", "char", "short", "int", "long", "float", "double")))
_UNSTABLE_IN_CLASS = lazy_pattern(
    r"[/+](0x)?[0-9a-f]+$|(?<=\$\$)(.*\$\$)?[0-9a-f]+$|(?<=\$\$Lambda)\$\d+|(?<=\$Proxy)\d+"
)
_ANONYMOUS = lazy_pattern(r"(\((anonymous namespace|unnamed)\)|`anonymous namespace')::")
_WORD = lazy_pattern(r"(?:`[^`']*'|\S)+")  # Microsoft quotes the names that it makes up, as `vector deleting dtor'
_NUMBER = lazy_pattern(r"((?<=@)|\b0x)[0-9a-f]{4,}|[0-9a-f]{8}(-[0-9a-f]{4,12}){4}|(?!(?<=\b[GC])[12]\b)\d+")
_CLONE = lazy_pattern(r"( \[clone .*|\.(isra|constprop|part|cold|lto_priv|llvm|localalias)\b.*|::h[0-9a-f]{16})$")


def stable_name(frame: Frame) -> str:
    """Names a frame alike in every run. Code with no symbol goes by its offset: its library's name may be temporary."""
    if frame.method is not None:
        method = re.sub(r"[$-]\d+(?=\$|$)", "", frame.method)  # lambda$run$0, and its like in Kotlin and Scala
        return f"{_UNSTABLE_IN_CLASS.sub('', frame.class_name or '')}.{method}"
    if frame.kind == Kind.NATIVE and frame.symbol is not None:
        return plain_symbol(frame.symbol)
    return frame.name if frame.module_offset is None or frame.kind != Kind.NATIVE else f"+{frame.module_offset:#x}"


@lru_cache(maxsize=1 << 12)
def plain_symbol(symbol: str) -> str:
    """A function's name without its return type, template arguments, parameters and clone's suffix."""
    symbol = _CLONE.sub("", symbol)
    if symbol.startswith(("<", "-[", "+[")):  # Rust and Objective-C
        return symbol
    name, operator, rest = _ANONYMOUS.sub("", symbol).partition("::operator")
    kept, depth = [], 0
    for character in name:
        depth += character in "<("
        if not depth:
            kept.append(character)
        depth -= bool(depth) and character in ">)"
    words = _WORD.findall("".join(kept).removesuffix(" const"))
    return (words[-1] if words else symbol) + (operator + rest[:1] + rest[1:].partition("(")[0] if not depth else "")


def base_name(path: str) -> str:
    """The file's name in a path of any system."""
    return path.removesuffix(" (deleted)").replace("\\", "/").rpartition("/")[2]


def amount(size: int) -> str:
    """A number of bytes in the largest unit that fits."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{min(size, 1 << 64) / (1 << shift):,.1f}".removesuffix(".0") + f" {unit}"
    return f"{size} bytes"


def first_few(names: Sequence[str], shown: int, rest: str = " and {:,} more") -> str:
    """Lists so many of the names. `rest` follows if there are others, and may say how many."""
    return ", ".join(names[:shown]) + (rest.format(len(names) - shown) if len(names) > shown else "")


def plural(count: int, noun: str) -> str:
    """Puts a number before a noun: "1 task", "2,000 tasks"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def release_of(jvm: Jvm | None) -> int:
    """Gives a JDK's feature release, such as 8 or 21; 0 if that is not known."""
    found = re.match(r"(?:1\.)?(\d{1,4})", jvm.version if jvm else "")
    return int(found[1]) if found else 0


def endpoint(address: bytes, port: int) -> str:
    """Spells an IP address and a port. An IPv4 address is the same through a socket of either family."""
    from ipaddress import ip_address

    parsed = ip_address(address)
    host = getattr(parsed, "ipv4_mapped", None) or parsed
    return f"[{host}]:{port}" if host.version == 6 else f"{host}:{port}"


def with_article(name: str) -> str:
    """Puts "a" or "an" before the name of a class."""
    return f"{'an' if name.lower().startswith(('a', 'e', 'i', 'o')) else 'a'} {name}"


def is_lambda_class(name: str) -> bool:
    return "$$Lambda" in name


def family_of(name: str) -> str:
    """Gives the pattern that the names of one pool's threads share: a star for each number, but for G1's or C2's."""
    return _NUMBER.sub("*", name)
