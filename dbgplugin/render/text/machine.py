"""Addresses in words, and the registers and the instruction of a fault."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.model.kinds import PointeeKind
from dbgplugin.model.report import Crash, Frame, Inline, Pointee, UnsafeSite
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.style import Role, Style

_SITES_SHOWN = 5
_NUMBERS_PER_LINE = 4
_WORDS = {
    PointeeKind.UNUSED_CODE_CACHE: "in a part of the code cache that is not in use",
    PointeeKind.METHOD_HEADER: "in the header of the compiled method {name}",
    PointeeKind.HEADER: "in the header of {name}",
    PointeeKind.INTERPRETER: "in the interpreter: {name}",
    PointeeKind.WRAPPER: "in the wrapper of the native method {outermost}",
    PointeeKind.COMPILED: "in the compiled method {outermost}, at code+{offset:#x}:{chain}",
    PointeeKind.STUB: "in the stub {frame}",
    PointeeKind.OBJECT: "a Java object: {name}",
    PointeeKind.JAVA_HEAP: "in the Java heap, but not at the start of an object",
    PointeeKind.LIBRARY: "in {frame}",
    PointeeKind.STACK: 'on the stack of thread {tid} "{name}"',
    PointeeKind.UNUSED_STACK: 'on the stack of thread {tid} "{name}", beyond its top frame',
    PointeeKind.THREAD: 'the JavaThread of "{name}"',
    PointeeKind.CLASS: "the Klass of {name}",
    PointeeKind.METHOD: "the Method of {name}",
    PointeeKind.COMPRESSED_REFERENCE: "a compressed reference to a Java object: {name} at {address:#x}",
    PointeeKind.MAPPING: "in a mapping of {name}, at offset {offset:#x}",
    PointeeKind.OTHER: "in memory that holds no code, stack or Java object, such as the C heap",
    PointeeKind.UNREADABLE: "in memory that cannot be read",
    PointeeKind.UNMAPPED: "not in any memory that the process is known to have",
}


def pointee_words(pointee: Pointee, between_frames: str = "\n  ") -> str:
    """Describes what an address points at, to follow "the address is"."""
    frames = [frame_text.describe(frame, Style()) for frame in pointee.frames]
    words = _WORDS.get(pointee.kind, "{kind} {name}").format(
        kind=printable(pointee.kind),
        name=printable(pointee.name or ""),
        offset=pointee.offset or 0,
        address=pointee.address or 0,
        tid=pointee.tid,
        frame="".join(frames[:1]),
        outermost="".join(map(frame_text.name, pointee.frames[-1:])),
        chain=between_frames + f"{between_frames}inlined into ".join(frames),
    )
    if pointee.frame is not None and frames:
        words += f", in frame #{pointee.frame}: {frames[0]}"
    return f"{words} (not everything could be checked: {printable(pointee.unchecked)})" if pointee.unchecked else words


def inlined_lines(pointee: Pointee) -> list[str]:
    """Lists the native functions inlined at an address, innermost first, and last the function that holds them."""
    if pointee.kind != PointeeKind.LIBRARY or not (frame := pointee.frames[0]).inlines:
        return []
    chain = *frame.inlines, Inline(frame_text.name(frame), frame.file, frame.line)
    innermost, *outer = (frame_text.inline_text(inline, Style()) for inline in chain)
    return [f"  {innermost}", *(f"  inlined into {text}" for text in outer)]


def fault_lines(crash: Crash, style: Style) -> Iterator[str]:
    """Shows a fault's instruction and registers. After a signal that was sent, they are only a system call's."""
    if crash.registers is None or crash.pointees is None:
        return
    yield f"\n{style.paint(Role.HEADING, 'Instruction:')} {printable(crash.instruction or 'cannot be read')}\n"
    width = max(map(len, crash.registers), default=0)
    cells = {name: f"  {printable(name):{width}} {value:<#18x}" for name, value in crash.registers.items()}
    for name, pointee in crash.pointees.items():
        yield from style.wrapped(f"{cells.pop(name, '')} ", pointee_words(pointee, " "))
    numbers = [*cells.values(), *(f"  {printable(name):{width}} {'<text, withheld>':18}" for name in crash.withheld)]
    for start in range(0, len(numbers), _NUMBERS_PER_LINE):
        yield "".join(numbers[start : start + _NUMBERS_PER_LINE]).rstrip() + "\n"


def unsafe_words(crash: Crash) -> str | None:
    """Describes the calls of Unsafe that the faulting instruction could be."""
    sites = crash.unsafe_sites
    if not sites:
        return None
    places = "; or ".join(map(_site_words, sites[:_SITES_SHOWN]))
    more = f"; or {len(sites) - _SITES_SHOWN} more" if len(sites) > _SITES_SHOWN else ""
    return f"the instruction {'fits only' if crash.unsafe_call and len(sites) == 1 else 'could be'} {places}{more}"


def _site_words(site: UnsafeSite) -> str:
    chain = [
        Frame("", 0, class_name=site.class_name, method=site.method, file=site.file, line=site.line),
        *site.callers,
    ]
    places = (f"{frame.name} ({frame.file or 'no source'}:{frame.line or '?'})" for frame in chain[:1] + chain[1:][-1:])
    return printable(f"Unsafe.{site.call} in {', from '.join(places)}")
