"""Reads one frame as gdb or lldb prints it. The values of its arguments are user data, and are never taken."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from dbgplugin.model.frames import Kind
from dbgplugin.model.names import CUT, base_name
from dbgplugin.model.owners import usual_library
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Frame, Inline
from dbgplugin.readers.crashlog.frames import function_name

VIA_BACKTRACE = "backtrace"
FRAME_START = re.compile(r"(?:\* )?(frame )?#(\d{1,7})(?(1): | +)")

_PC = r"0x(?P<pc>[0-9a-f]{8,16})"
_GDB = re.compile(
    rf"(?:{_PC} in )?(?P<name>[^ ].*?)(?: \((?=\)|[\w:$#]+(?:@entry)?=|<error|\.\.\.|{CUT})|(?=\(.*{CUT}))"
)
_GDB_PLACE = re.compile(r"\) (?:at (?P<file>[^\"]{1,500}?):(?P<line>\d{1,9})|from (?P<module>[^\"]{1,500}))$")
_LIBRARY = re.compile(r"\.(so[.\d]*|dylib|jnilib|dll|tmp)( \(deleted\))?$|/[A-Z]\w+$")
_LLDB = re.compile(rf"(?:{_PC}\b ?)?(?:(?P<module>[^`]{{1,200}})`(?P<rest>.*))?")
_LLDB_PLACE = re.compile(r"(?: \+ (?P<offset>\d{1,9}))?(?: at (?P<file>\S{1,300}?):(?P<line>\d{1,9})(?::\d+)?)?$")
_LLDB_MARKS = re.compile(r"(?: \[(?:opt|inlined|artificial)\])+$")
_LLDB_ARGUMENTS = re.compile(r"\((?:\w+|\(null\))?=")


class Row(NamedTuple):
    frame: Frame
    has_pc: bool = True  # gdb leaves it out for a function that the one above is inlined into
    is_inlined: bool = False  # into the next row's function, as lldb marks it


def gdb_row(text: str) -> Row | None:
    if text.startswith("<signal handler called>"):
        return Row(Frame(Kind.SIGNAL, 0, VIA_BACKTRACE))
    found = _GDB.match(text)
    if found is None:
        return None
    symbol = None if found["name"] == "??" else _name(found["name"])
    place = _GDB_PLACE.search(text[-1100:])
    file, path = (place["file"], place["module"]) if place else (None, None)
    frame = Frame(
        Kind.NATIVE,
        int(found["pc"] or "0", 16),
        VIA_BACKTRACE,
        symbol=symbol,
        module=base_name(path) if path and _LIBRARY.search(path) else usual_library(symbol, file),
        file=file and base_name(file),
        line=int(place["line"]) if place and file else None,
    )
    return Row(frame, has_pc=bool(found["pc"]))


def lldb_row(text: str) -> Row | None:
    found = _LLDB.fullmatch(text)
    if found is None or not text:
        return None
    frame = Frame(Kind.NATIVE, int(found["pc"] or "0", 16), VIA_BACKTRACE, module=found["module"])
    rest = found["rest"] or ""
    bare = _LLDB_MARKS.sub("", rest[-60:])
    rest, is_inlined = rest[:-60] + bare, "[inlined]" in rest[-60:][len(bare) :]
    place = _LLDB_PLACE.search(rest, max(len(rest) - 400, 0))
    assert place  # it may be empty
    outer, _, inner = rest[: place.start()].partition(" [inlined] ")
    file, line = place["file"], int(place["line"]) if place["line"] else None
    if inner:  # before version 20, lldb names the function that holds it first
        return Row(replace(frame, symbol=_lldb_name(outer), inlines=(Inline(_lldb_name(inner), file, line),)))
    symbol = _lldb_name(outer)
    offset = int(place["offset"]) if symbol and place["offset"] else None
    return Row(replace(frame, symbol=symbol, symbol_offset=offset, file=file, line=line), is_inlined=is_inlined)


def _lldb_name(written: str) -> str | None:
    if not written or written.startswith("___lldb_unnamed_symbol"):
        return None
    written = re.sub(r" \((\.[\w.]+)\)$", r" [clone \1]", written)
    arguments = _LLDB_ARGUMENTS.search(written)
    return _name(written[: arguments.start()] if arguments else written)


def _name(written: str) -> str | None:
    if CUT in written:  # the name is whole only if its parameters had begun
        return function_name(written.partition("(")[0]) if "(" in written else None
    return function_name(re.sub("^__cxxabiv1::(?=__cxa|__gxx)", "", written))  # as in the symbol table


def frames_of(rows: Mapping[int, Row | None]) -> Iterator[Frame | None]:
    """Folds inlined functions into the frame that holds them. None stands for rows that are missing or unreadable."""
    held: Row | None = None
    expected = 0
    for number, row in sorted(rows.items(), key=lambda item: item[0]):
        if held and row and number == expected and (inlines := _inlined_into(held, row)) is not None:
            frame = replace(row.frame, pc=held.frame.pc, module=held.frame.module or row.frame.module, inlines=inlines)
            row = row._replace(frame=frame)
        else:
            yield from [held.frame] if held else ()
            yield from [None] if row is None or number != expected else ()
        held, expected = row, number + 1
    yield from [held.frame] if held else ()


def _inlined_into(inner: Row, outer: Row) -> tuple[Inline, ...] | None:
    """Gives the outer row's inlined functions, if the two rows are one frame."""
    callee, caller = inner.frame, outer.frame
    if Kind.SIGNAL in (callee.kind, caller.kind) or len(callee.inlines) > 100:
        return None
    if inner.is_inlined or not outer.has_pc:
        return (*callee.inlines, Inline(callee.symbol, callee.file, callee.line))
    is_holder = bool(callee.inlines) and callee.file is None and callee.symbol == caller.symbol
    return (*callee.inlines, *caller.inlines) if is_holder else None
