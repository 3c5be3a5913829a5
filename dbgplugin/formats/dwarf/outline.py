"""Finds where a unit's functions and inlined calls lie in .debug_info, decoding none of them.

pyelftools reaches an entry only by decoding all before it, unless the compiler left links past them, which clang and
rustc do not. That takes it 30 times as long as this skipping does: many seconds for one unit of C++ or Rust.
"""

from __future__ import annotations

from dbgplugin.formats.dwarf.cursor import Cursor
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple

MAX_NESTING = 2000
_FUNCTION, _INLINED_CALL = 0x2E, 0x1D
_SCOPES = frozenset({0x02, 0x04, 0x13, 0x17, 0x39, _FUNCTION})  # class, enumeration, structure, union, namespace
_IMPLICIT_CONST = 0x21
# What comes after the bytes of fixed size: nothing, or one of these. A size above 0 is that of a block's length.
_END, _NUMBER, _BLOCK, _STRING = 0, -1, -2, -3
_VARYING = {
    **dict.fromkeys((0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02), _NUMBER),
    0x09: _BLOCK,
    0x18: _BLOCK,
    0x08: _STRING,
    0x0A: 1,
    0x03: 2,
    0x04: 4,
}
_FORMS_BY_SIZE = {
    0: (0x19, _IMPLICIT_CONST),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, 0x13, 0x1C, 0x28, 0x2C),
    8: (0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
}
_ADDRESS, _REF_ADDR, _OFFSETS = 0x01, 0x10, (0x0E, 0x17, 0x1D, 0x1F, 0x1F20, 0x1F21)


class Code(NamedTuple):
    """A function, or a call that was inlined."""

    offset: int  # in the section
    calls: list[Code]


class Outline(NamedTuple):
    functions: list[Code]  # those into which something was inlined
    scopes: dict[int, int]  # the offset of each function, class and namespace, and that of the one around it


class Shape(NamedTuple):
    """An abbreviation, reduced to how its entries are skipped."""

    tag: int
    has_children: bool
    steps: list[tuple[int, int]]


def read_shapes(cursor: Cursor, version: int, offset_size: int) -> dict[int, Shape]:
    sizes = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
    sizes |= dict.fromkeys(_OFFSETS, offset_size)
    sizes |= {_ADDRESS: cursor.word_size, _REF_ADDR: cursor.word_size if version == 2 else offset_size}
    shapes = {}
    while code := cursor.uleb():
        shapes[code] = shape = Shape(cursor.uleb(), bool(cursor.byte()), [])
        fixed = 0
        while (attribute := (cursor.uleb(), cursor.uleb())) != (0, 0):
            form = attribute[1]
            if form == _IMPLICIT_CONST:
                cursor.sleb()
            if form in sizes:
                fixed += sizes[form]
            elif form in _VARYING:
                shape.steps.append((fixed, _VARYING[form]))
                fixed = 0
            else:
                raise CorruptError(f"the form {form:#x} in .debug_info is not known")
        shape.steps.append((fixed, _END))
    return shapes


def outline(entries: Cursor, start: int, shapes: dict[int, Shape]) -> Outline:
    """Finds a unit's functions and inlined calls in `entries`, of which the first is at `start` in the section."""
    data, at, functions, scopes = entries.data, 0, [], {}
    scope, holder = 0, Code(0, [])
    around: list[tuple[int, Code]] = []
    while at < len(data):
        offset, code = at, data[at]
        at += 1
        if code >= 0x80:
            entries.at = offset
            code, at = entries.uleb(), entries.at
        if not code:
            if around:
                scope, holder = around.pop()
            continue
        if code not in shapes:
            raise CorruptError("an entry of .debug_info is of no known kind")
        tag, has_children, steps = shapes[code]
        for size, rest in steps:
            at += size
            if rest:
                at = _skip(entries, at, rest)
        if has_children:
            around.append((scope, holder))
            if len(around) > MAX_NESTING:
                raise CorruptError(f"entries of .debug_info are nested more than {MAX_NESTING} deep")
        if tag == _INLINED_CALL:
            holder.calls.append(call := Code(start + offset, []))
            if has_children:
                holder = call
        elif tag in _SCOPES:
            scopes[start + offset] = scope
            if has_children:
                scope = start + offset
                if tag == _FUNCTION:
                    functions.append(holder := Code(scope, []))
    if at > len(data):
        raise CorruptError("a unit of .debug_info is cut short")
    return Outline([function for function in functions if function.calls], scopes)


def _skip(entries: Cursor, at: int, what: int) -> int:
    entries.at = at
    if what == _STRING:
        entries.string()
        return entries.at
    value = entries.uleb() if what < 0 else entries.unsigned(what)
    return entries.at if what == _NUMBER else entries.at + value
