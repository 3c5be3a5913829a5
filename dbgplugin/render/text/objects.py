"""Java objects and JNI handles for people. All of it is safe to print."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping

from dbgplugin.model.kinds import JniProblem, PointeeKind
from dbgplugin.model.names import PRIMITIVES
from dbgplugin.model.objects import Buffer, JavaValue, Meaning, MeaningKind, Member, Omitted, PointedAt, ValueKind
from dbgplugin.model.report import JavaText, LocalValue
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.machine import pointee_words

_WIDTH = 100
_SUMMARY_WIDTH = 300
_BRIEF_WIDTH = 160
_SHORTEST_TEXT = 4
_INDENT = "  "
_BRACKETS = {
    ValueKind.ARRAY: "{}",
    ValueKind.LIST: "[]",
    ValueKind.SET: "[]",
    ValueKind.MAP: "{}",
    ValueKind.OBJECT: "{}",
}
_KINDS = {
    MeaningKind.LOCAL: "a local reference",
    MeaningKind.GLOBAL: "a global reference",
    MeaningKind.WEAK: "a weak global reference",
    MeaningKind.OOP: "the address of",
    MeaningKind.COMPRESSED_OOP: "a compressed reference",
}
_PRIMITIVES = {**PRIMITIVES, "V": "void"}
_TYPE = re.compile(r"(\[*)(?:L([^;]*);|(.))")
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_MORE = {Omitted.DEPTH: "--depth N", Omitted.LENGTH: "--length N"}


def render(meaning: Meaning) -> Iterator[str]:
    """A line that says what it is, then the object."""
    value = meaning.object or meaning.pending_exception
    if meaning.name is None:
        yield f"{meaning.address:#x} is {printable(_what(meaning))}\n"
    if value:
        label = f"{meaning.name} = " if meaning.name else "Pending exception: " if meaning.pending_exception else ""
        yield f"{printable(label)}{_text(value, '')}\n"
        yield from _advice([value])
    for warning in meaning.warnings:
        yield f"Warning: {printable(warning)}\n"


def render_variables(variables: Mapping[str, JavaValue], brief: bool) -> Iterator[str]:
    """Renders each variable whole, or with `brief` on one line."""
    if not variables:
        yield "It has no variables here.\n"
    is_cut = False
    for name, value in variables.items():
        text = _line(value) if brief else _text(value, "")
        if brief and len(text) > _BRIEF_WIDTH and not (value.buffer or value.points_at):
            text, is_cut = f"{text[:_BRIEF_WIDTH]}...", True
        yield f"{printable(name)} = {text}\n"
    advice = list(_advice(list(variables.values())))
    if brief and (advice or is_cut):
        advice = ["(... marks what is left out; 'locals NAME' and --full show more)\n"]
    yield from advice


def summary(meaning: Meaning) -> str:
    """Describes a pointer in one short line, for a debugger to show beside it."""
    if meaning.problem == JniProblem.STALE:
        text = "<not a live local reference>"
    elif meaning.kind == MeaningKind.INVALID:
        text = f"<{meaning.detail}>"
    elif meaning.problem:
        text = f"<{meaning.problem} {_KINDS[meaning.kind][2:]}>"
    elif meaning.kind == MeaningKind.ENVIRONMENT:
        pending = meaning.pending_exception
        text = f'JNIEnv of "{meaning.thread}"' + (f", pending {_headline(pending)}" if pending else "")
    elif meaning.member:
        text = declaration(meaning.member)
    elif meaning.offset is not None:
        text = f"field at offset {meaning.offset}{_guess(meaning)}"
    elif meaning.object:
        note = {MeaningKind.WEAK: "weak ", MeaningKind.OOP: "<an object's address, not a JNI reference> "}.get(
            meaning.kind, ""
        )
        text = note + _line(meaning.object)
    else:
        text = "null"
    return printable(text if len(text) <= _SUMMARY_WIDTH else f"{text[:_SUMMARY_WIDTH]}...")


def _what(meaning: Meaning) -> str:
    thread = f'thread "{meaning.thread}" (tid {meaning.tid})'
    if meaning.kind in (MeaningKind.NULL, MeaningKind.INVALID):
        return meaning.detail or "null"
    if meaning.kind == MeaningKind.ENVIRONMENT:
        return f"the JNIEnv of {thread}"
    if meaning.member:
        return f"the {meaning.kind} of {declaration(meaning.member)}"
    if meaning.offset is not None:
        return f"the jfieldID of an instance field at offset {meaning.offset}{_guess(meaning)}; --class NAME says which"
    what = _KINDS[meaning.kind] + (f" of {thread}" if meaning.kind == MeaningKind.LOCAL else "")
    if meaning.object is None:
        return (
            f"no longer {what}: {meaning.detail}"
            if meaning.problem != JniProblem.CLEARED
            else f"{what}, but cleared: {meaning.detail}"
        )
    target = meaning.object.type or "object"
    return (
        f"{what} a {target}"
        if meaning.kind == MeaningKind.OOP
        else f"{what} to the {target} at {meaning.object.address:#x}"
    )


def _guess(meaning: Meaning) -> str:
    return f" [guess: {' or '.join(map(declaration, meaning.candidates))}]" if meaning.candidates else ""


def declaration(member: Member) -> str:
    *arguments, result = [
        (_PRIMITIVES.get(letter) or name.replace("/", ".")) + "[]" * len(brackets)
        for brackets, name, letter in _TYPE.findall(member.signature.replace("(", "").replace(")", ""))
    ] or ["?"]
    call = f"({', '.join(arguments)})" if member.signature.startswith("(") else ""
    return f"{'static ' if member.static else ''}{result} {member.class_name}.{member.name}{call}"


def _advice(values: list[JavaValue]) -> Iterator[str]:
    reasons = set()
    while values:
        value = values.pop()
        if value.buffer:
            reasons.add(Omitted.LENGTH if _is_cut(value.buffer) else None)
        else:
            reasons.add(value.omitted)
            values += value.parts()
    if options := [option for reason, option in _MORE.items() if reason in reasons]:
        yield f"(... marks what is left out; {' and '.join(options)} {'shows' if len(options) == 1 else 'show'} more)\n"


def _text(value: JavaValue, indent: str) -> str:
    """Renders a value, on one line where that fits."""
    if value.kind == ValueKind.THROWABLE and value.omitted not in (Omitted.CYCLE, Omitted.DEPTH):
        return f"\n{indent}".join(_trace(value, indent))
    line = _line(value)
    parts = _parts(value)
    if len(indent) + len(line) <= _WIDTH or not parts or value.buffer:
        return line
    inner = indent + _INDENT
    texts = [label + _text(part, inner) for label, part in parts] + _rest(value)
    rows = [texts[0]]
    for text in texts[1:]:
        fits = value.elements and "\n" not in rows[-1] + text and len(inner + rows[-1] + text) < _WIDTH
        rows[-1:] = [f"{rows[-1]}, {text}"] if fits else [f"{rows[-1]},", text]
    return _enclosed(value, "".join(f"\n{inner}{row}" for row in rows) + f"\n{indent}")


def _line(value: JavaValue) -> str:
    if value.kind == ValueKind.NULL:
        return "null"
    if value.kind == ValueKind.UNKNOWN:
        return printable(f"<{value.problem}>")
    if value.buffer:
        return printable(f"{value.type} {_buffer(value.buffer)}")
    if value.points_at:
        return printable(f"{value.points_at.address:#x} ({value.value}) -> {_pointed_at(value.points_at)}")
    if value.omitted == Omitted.CYCLE:
        return printable(f"<cycle: the {value.type} at {value.address:#x}>")
    if value.kind == ValueKind.THROWABLE:
        return _headline(value) + (f", caused by {_line(value.cause)}" if value.cause else "")
    if value.omitted == Omitted.DEPTH:
        return printable(f"{value.type}@{value.address:#x} ") + "...".join(_BRACKETS[value.kind])
    if value.kind in _BRACKETS:
        return _enclosed(value, ", ".join([label + _line(part) for label, part in _parts(value)] + _rest(value)))
    if value.kind == ValueKind.CLASS:
        return printable(f"class {value.value}")
    if value.kind == ValueKind.STRING:
        return _quoted(str(value.value), '"') + (f"... ({value.length:,} characters)" if value.omitted else "")
    return _scalar(value.value)


def _buffer(buffer: Buffer) -> str:
    at = "" if buffer.address is None else f" at {buffer.address:#x}"
    state = f"[position {buffer.position}, limit {buffer.limit}, capacity {buffer.capacity}{at}]"
    if buffer.bytes is None:
        return f"{state} <{buffer.problem}>"
    rest = f" ... ({buffer.remaining:,} bytes remain)" if _is_cut(buffer) else ""
    return f"{state} {_bytes(buffer.bytes) or 'no bytes remain'}{rest}"


def _is_cut(buffer: Buffer) -> bool:
    return len(buffer.bytes or "") < 2 * (buffer.remaining or 0)


def _pointed_at(found: PointedAt) -> str:
    if found.cpp_class:
        return f"a C++ {found.cpp_class}"
    words = "native memory" if found.pointee.kind == PointeeKind.OTHER else pointee_words(found.pointee, " ")
    return f"{words}: {_bytes(found.bytes)}" if found.bytes else words


def _bytes(digits: str) -> str:
    """Spaces hexadecimal digits out, and adds the text that they start with, if they do."""
    data = bytes.fromhex(digits)
    text = data.partition(b"\0")[0].decode("latin-1")
    is_text = len(text) >= min(_SHORTEST_TEXT, len(data) or 1) and re.fullmatch(r"[ -~\t\r\n]+", text)
    return data.hex(" ") + (" " + _quoted(text, '"') if is_text else "")


def _parts(value: JavaValue) -> list[tuple[str, JavaValue]]:
    return [
        *(("", element) for element in value.elements or ()),
        *((f"{_line(key)}: ", held) for key, held in value.entries or ()),
        *((f"{printable(name)} = ", held) for name, held in (value.fields or {}).items()),
    ]


def _rest(value: JavaValue) -> list[str]:
    cut = ["..." if value.length is None else f"... ({value.length:,} in all)"] if value.omitted else []
    return cut + ([printable(f"<{value.problem}>")] if value.problem else [])


def _enclosed(value: JavaValue, inside: str) -> str:
    return (printable(f"{value.type} ") if value.kind == ValueKind.OBJECT else "") + inside.join(_BRACKETS[value.kind])


def _headline(throwable: JavaValue) -> str:
    return printable(f"{throwable.type}" + ("" if throwable.value is None else f": {throwable.value}"))


def _trace(throwable: JavaValue, indent: str) -> Iterator[str]:
    yield _headline(throwable)
    inner = indent + 2 * _INDENT
    for label, field in _parts(throwable):
        yield f"{2 * _INDENT}{label}{_text(field, inner)}"
    for frame in throwable.stack or ():
        yield f"{2 * _INDENT}at {frame_text.name(frame)}({frame_text.source(frame) or 'Unknown Source'})"
    yield from (2 * _INDENT + note for note in _rest(throwable))
    for other in throwable.suppressed or ():
        yield f"{2 * _INDENT}Suppressed: {_text(other, inner)}"
    if throwable.cause:
        yield f"Caused by: {_text(throwable.cause, indent)}{' ...' if throwable.cause.omitted is Omitted.DEPTH else ''}"


def _scalar(value: LocalValue) -> str:
    if isinstance(value, JavaText):
        return _quoted(value, "'")
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return str(value).lower() if isinstance(value, bool) else printable(str(value))


def _quoted(text: str, quote: str) -> str:
    return quote + printable(text.translate(str.maketrans({**_ESCAPES, quote: f"\\{quote}"}))) + quote
