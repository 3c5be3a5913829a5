"""Reads the C++ exception that Microsoft's runtime raised, from the parameters of its exception record."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from struct import Struct

from dbgplugin.formats.demangle import demangle
from dbgplugin.model.errors import attempt
from dbgplugin.model.kinds import Origin
from dbgplugin.model.memory import Memory
from dbgplugin.model.report import Evidence
from dbgplugin.native.runtime.cxx import getter_result
from dbgplugin.native.runtime.messages import MAX_TEXT, is_text

MAGIC_NUMBERS = (0x19930520, 0x19930521, 0x19930522, 0x01994000)
_POINTS_AT_CONST = 1  # among the attributes that a ThrowInfo starts with
_TYPE_LIST = 12  # its offset there
_CATCHABLE = Struct("<4xIiii")  # the type's descriptor, and three numbers that locate its part of the object
_MAX_TYPES, _MAX_NAME = 64, 4096
_EXCEPTION = (".?AVexception@std@@", ".?AVexception@@")
_NUMBERS = {".H": "i", ".I": "I", ".J": "i", ".K": "I", ".F": "h", ".G": "H", "._J": "q", "._K": "Q"}
_STRING = "std::basic_string<char, std::char_traits<char>, std::allocator<char>>"
_SHORT_STRING = 16


def thrown_exception(memory: Memory, parameters: Sequence[int]) -> Evidence | None:
    """Describes what was thrown. The type is in the thrower's DLL, and the object on the thread's stack."""
    if len(parameters) != 4 or parameters[0] not in MAGIC_NUMBERS or not parameters[2]:
        return None
    _, value, throw_info, base = parameters
    types = dict(_catchable_types(memory, throw_info, base))
    name = next(iter(types), "")
    if name == "rust_panic":
        return Evidence(Origin.RUST)
    if not re.fullmatch(r"\.[!-~]+", name):
        return None
    readable = _type_name(name)
    text = attempt(lambda: _text(memory, readable, types, value))
    if readable.endswith("*") and memory.u32(throw_info) & _POINTS_AT_CONST:
        readable = f"{readable[:-1]} const*"
    return Evidence(Origin.CXX, text if text and is_text(text) else None, readable)


def _catchable_types(memory: Memory, throw_info: int, base: int) -> Iterator[tuple[str, list[int]]]:
    """Yields the thrown type's name and then those of its bases, each with the place of its part."""
    listed = base + memory.u32(throw_info + _TYPE_LIST)
    for index in range(min(memory.u32(listed), _MAX_TYPES)):
        descriptor, *place = memory.unpack(_CATCHABLE, base + memory.u32(listed + 4 + 4 * index))
        yield memory.c_string(base + descriptor + 2 * memory.word_size, _MAX_NAME), place


def _type_name(name: str) -> str:
    """Demangles a type, as the argument of a template, since the demangler takes only whole symbols."""
    whole = demangle(f"?x@?$t@{name[1:].removeprefix('?A')}@@2HA")
    if not (found := re.fullmatch(r"t<(.*)>::x", whole)):
        return name
    plain = re.sub(r"\b(class|struct|union|enum) | __ptr64| (?=[*>])", "", found[1])
    return re.sub(r",(?! )", ", ", plain).replace(_STRING, "std::string")


def _text(memory: Memory, readable: str, types: dict[str, list[int]], value: int) -> str | None:
    if layout := _NUMBERS.get(next(iter(types))):
        return str(memory.unpack(memory.layout(layout), value)[0])
    if readable == "char*":
        return memory.c_string(memory.word(value), MAX_TEXT)
    if readable == "std::string":
        return _string(memory, value)
    place = next((types[name] for name in _EXCEPTION if name in types), None)
    if place is None:
        return None
    offset, table, entry = place
    if table >= 0:  # a virtual base, whose offset is in a table that the object points at
        offset += table + memory.unpack(memory.layout("i"), memory.word(value + table) + entry)[0]
    part, word = value + offset, memory.word_size
    # what() follows the destructor in the virtual table. std::exception's own returns its first field.
    text = attempt(lambda: getter_result(memory, memory.word(memory.word(part) + word), part))
    text = text or memory.word(part + word)
    return memory.c_string(text, MAX_TEXT) if text else None


def _string(memory: Memory, value: int) -> str | None:
    """Reads a std::string as a release build lays it out. A debug build's fails the check of its length."""
    size, capacity = memory.words(value + _SHORT_STRING, 2)
    text = memory.c_string(value if capacity < _SHORT_STRING else memory.word(value), MAX_TEXT)
    return text if size <= capacity and (size >= MAX_TEXT or len(text.encode()) == size) else None
