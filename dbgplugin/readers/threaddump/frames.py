"""Reads the ways in which dumps spell a frame."""

from __future__ import annotations

import re

from dbgplugin.model.frames import Kind
from dbgplugin.model.names import is_lambda_class
from dbgplugin.model.report import Frame

# Kotlin's methods may have spaces in their names, but only after "at" is that told from prose.
_JAVA = re.compile(r"(?:at\s+([^\s(]+\.[^(.]+)|([^\s(]+\.[^\s(.]+))\(([^()]*(?:\(\w+\))?)\)")
_CHOPPED = re.compile(r"at\s+([^\s(]+\.[^\s(.]+)\(.*")
_PLACE = re.compile(r"Native Method|Unknown Source|[^\s:,]+\.\w+|[^:]*:-?\d+|<\w+>|SourceFile")
# The serviceability agent, behind jhsdb and jstack -F
_AGENT = re.compile(
    r"(?:-|(?:0x[0-9a-f]+\s+)?\*)\s+([^\s(]+)\.([^\s(.]+)\([^()]*\) @?bci[=:](\d{1,9})(?:,? line[=:](\d{1,9}))?"
    r"[^()]*\((Interpreted|Compiled) frame[^()]*\)"
)
_NATIVE = re.compile(r"0x([0-9a-f]{8,16})\s+(?:\?{8}|<\w.*>|(\S.*) \+ 0x([0-9a-f]{1,16}))")
_HIDDEN = re.compile(r"[/+](0x[0-9a-f]+)$|/(\d+)$")


def frame_in(line: str) -> Frame | None:
    if found := _JAVA.fullmatch(line):
        is_frame = found[1] or _PLACE.fullmatch(found[3])
        return _java_frame(found[1] or found[2], found[3]) if is_frame else None
    if found := _AGENT.fullmatch(line):
        holder, method, bci, number, how = found.groups()
        # It does not mark native methods, but those have no line and stay at their start.
        is_native = number is None and bci == "0" and not is_lambda_class(holder)
        kind = Kind.JNI if is_native else Kind.INTERPRETED if how == "Interpreted" else Kind.COMPILED
        name = _HIDDEN.sub(r"/\1\2", holder)
        return Frame(kind, 0, class_name=name, method=method, line=int(number) if number else None, bci=int(bci))
    if found := _NATIVE.fullmatch(line):
        offset = int(found[3], 16) if found[3] else None
        return Frame(Kind.NATIVE, int(found[1], 16), symbol=found[2], symbol_offset=offset)
    return None


def chopped_frame_in(line: str) -> Frame | None:
    found = _CHOPPED.fullmatch(line)
    return _java_frame(found[1], "") if found else None


def _java_frame(name: str, place: str) -> Frame:
    """Parses a Java frame.

    The JVM writes Class.method(module/File:1), and Java code loader/module/Class.method(File:1).
    """
    holder, _, method = name.rpartition(".")
    hidden = _HIDDEN.search(holder)
    outside, _, holder = holder[: hidden.start() if hidden else None].rpartition("/")
    inside, _, place = place.rpartition("/")
    file, _, number = place.partition(":")
    is_native = file == "Native Method" or number in ("-1", "-2")  # some tools write the number that stands for it
    return Frame(
        Kind.JNI if is_native else Kind.JAVA,
        0,
        class_name=f"{holder}/{hidden[1]}" if hidden and hidden[1] else holder,
        method=method,
        file=None if file in ("", "Native Method", "Unknown Source") else file,
        line=int(number) if number.isdecimal() and len(number) < 10 else None,
        java_module=inside or outside.rpartition("/")[2] or None,
        dump_suffix=f"/{hidden[2]}" if hidden and hidden[2] else "",
    )
