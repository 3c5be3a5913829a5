"""Reads the C++ exception that nothing caught, as the Itanium ABI lays it out in libstdc++ and libc++."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, takewhile

from dbgplugin.formats.demangle import demangle
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.kinds import Origin
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Evidence
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import Flow
from dbgplugin.native.analysis.paths import Explorer, Path
from dbgplugin.native.runtime.frames import index_of, saved_values
from dbgplugin.native.runtime.messages import MAX_TEXT
from dbgplugin.native.runtime.unwinding import exceptions
from dbgplugin.process.process import Process

_THROWING = (
    r"__cxa_(throw|rethrow|call_terminate|call_unexpected)|__clang_call_terminate|__gxx_personality_\w+"
    r"|std::(__1::)?rethrow_exception|__cxxabiv1::(failed_throw|call_terminate)"
)
_TERMINATING = r"std::(terminate|__terminate)|__cxxabiv1::__terminate"
_GNU, _LLVM = (int.from_bytes(name, "big") for name in (b"GNUCC++", b"CLNGC++"))
_CLASSES = b"[\0\1]\\+\\+C(CUNG|GNLC)|(GNUC|CLNG)C\\+\\+[\0\1]"  # in either byte order
# The bytes from the thrown type to the unwinder's header, and from there to the thrown object.
_USUAL_SIZES, _SIZES = (80, 32), {"i386": (48, 32), "arm": (32, 88)}
_MINGW_SIZES = 80, 64
_MAX_BASES = 64
_FRAMES_TO_TERMINATE, _FRAMES_TO_THROW = 3, 8
_NEAR = 256
_WHAT = 2  # in the vtable, after the two destructors
_LONGEST_GETTER = 32
_WITH_MESSAGE = {"St11logic_error", "St13runtime_error"}  # each holds a pointer to its text after its vtable's
_STRINGS = ("NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE", "Ss", "PKc", "Pc")
_INTEGERS = {"i": "i", "j": "I", "s": "h", "t": "H", "x": "q", "y": "Q"}


class _Thrown(NamedTuple):
    type_info: int
    value: int  # the thrown object
    start: int
    outer: int  # the `start` of the one that was being handled when this was caught
    handlers: int
    caught_at: int  # the code of its last catch


def uncaught_exception(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    """Describes the exception that ended in std::terminate. A register holds it; the stack may hold earlier ones."""
    at = index_of(frames, _THROWING)
    if at is None:
        return _without_names(process, frames)
    if index_of(frames[:at], f"abort|{_TERMINATING}") is None:
        return None
    # Clang's code catches it, and lets go of it, before it calls std::terminate.
    is_let_go = frames[at].site.symbol == "__clang_call_terminate"
    thrown = (None if is_let_go else _in_registers(process, frames, at)) or _in_heap(process, frames, at)
    return _described(process, *thrown) if thrown else None


def exception_at(process: Process, header: int) -> Evidence | None:
    """Describes the exception that has this unwinder's header."""
    thrown = _at(process.memory, header)
    return _described(process, *thrown[:2]) if thrown else None


def _sizes(memory: Memory) -> tuple[int, int]:
    return _MINGW_SIZES if memory.arch.os == "windows" else _SIZES.get(memory.arch.name, _USUAL_SIZES)


def _in_registers(process: Process, frames: Sequence[StackFrame], at: int) -> tuple[int, int] | None:
    inner = index_of(frames[:at], _TERMINATING)  # a stripped runtime has unnamed helpers between the two
    holders = range(at if inner is None else inner + 1, at + 1)
    for own in (True, False):
        values = {value for index in holders for value in saved_values(process, frames, index, own)}
        if thrown := _innermost({thrown for value in values for thrown in _exceptions_near(process.memory, value)}):
            return thrown
    return None


def _in_heap(process: Process, frames: Sequence[StackFrame], at: int) -> tuple[int, int] | None:
    """Searches the heap for the exception. One that was caught for good has no handler left, or one further out."""
    headers = (header for header, reached in exceptions(process, frames, _CLASSES) if (reached or 0) <= at + 1)
    found = (attempt(partial(_at, process.memory, header)) for header in headers)
    return _innermost({thrown for thrown in found if thrown and thrown.handlers > 0})


def _innermost(found: set[_Thrown]) -> tuple[int, int] | None:
    innermost = {thrown[:2] for thrown in found if all(thrown.start != other.outer for other in found)}
    return innermost.pop() if len(innermost) == 1 else None


def _without_names(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    """Finds the exception in a stripped libstdc++, whose last handler catches it while an outer frame holds it."""
    handler = (index_of(frames, "abort") or len(frames)) + 1
    unnamed = list(takewhile(lambda frame: frame.site.symbol is None, frames[handler : handler + _FRAMES_TO_THROW]))
    for index in range(handler + _FRAMES_TO_TERMINATE, handler + len(unnamed)):
        for value in saved_values(process, frames, index, own=True):
            for thrown in _exceptions_near(process.memory, value):
                catcher = min(unnamed, key=lambda frame: abs(frame.registers.pc - thrown.caught_at))
                if catcher is unnamed[0] and abs(catcher.registers.pc - thrown.caught_at) < _NEAR:
                    return replace(_described(process, *thrown[:2]), runtime_frames=index + 1)
    return None


def _exceptions_near(memory: Memory, pointer: int) -> Iterator[_Thrown]:
    """Yields the exceptions whose unwinder's header, object or runtime's header a pointer may lead to."""
    before, after = _sizes(memory)
    headers = pointer, pointer - after, pointer + before, pointer + before + 2 * memory.word_size
    return filter(None, (attempt(partial(_at, memory, header)) for header in headers))


def _at(memory: Memory, header: int) -> _Thrown | None:
    word, (before, after) = memory.word_size, _sizes(memory)
    # ARM's own ABI makes it text, and not a number.
    kind = int.from_bytes(memory.read(header, 8), "big") if memory.arch.name == "arm" else memory.u64(header)
    vendor, is_dependent = divmod(kind, 256)
    if vendor not in ((_GNU, _LLVM) if word == 8 else (_GNU,)) or is_dependent > 1:
        return None
    start, value = header - before, header + after
    extra = word if vendor == _LLVM else 0  # libc++ has two more words at the start of its header
    if is_dependent:  # thrown again from an exception_ptr
        value = memory.word(start - extra)
    outer, handlers, _, _, _, caught_at = memory.unpack(memory.layout("PiiPPP"), start + 4 * word)
    type_info = memory.word(value - after - before)
    return _Thrown(type_info, value, start - 2 * extra, outer, handlers, caught_at)


def _described(process: Process, type_info: int, value: int) -> Evidence:
    memory = process.memory
    name = _name(memory, type_info)
    readable = demangle(f"_ZTS{name}").removeprefix("typeinfo name for ").removeprefix("_ZTS")
    readable = "std::string" if name in _STRINGS[:2] else readable
    return Evidence(Origin.CXX, attempt(lambda: _text(process, name, type_info, value)), readable)


def _name(memory: Memory, type_info: int) -> str:
    return memory.c_string(memory.word(type_info + memory.word_size)).lstrip("*")


def _text(process: Process, name: str, type_info: int, value: int) -> str | None:
    memory = process.memory
    if name in _STRINGS:
        return memory.c_string(memory.word(value), MAX_TEXT)
    if name in _INTEGERS:
        return str(memory.unpack(memory.layout(_INTEGERS[name]), value)[0])
    pending, parts = [(type_info, value)], {}
    for _ in range(_MAX_BASES):
        if not pending:
            break
        kind, part = pending.pop()
        parts[_name(memory, kind)] = part
        pending += _bases(memory, kind, part)
    if "St9exception" not in parts:
        return None
    part = parts["St9exception"]
    what = memory.word(memory.word(part) + _WHAT * memory.word_size)
    text = attempt(lambda: getter_result(memory, what, part))
    if text is None and parts.keys() & _WITH_MESSAGE and _is_standard(process, what):
        text = memory.word(parts[min(parts.keys() & _WITH_MESSAGE)] + memory.word_size)
    return memory.c_string(text, MAX_TEXT) if text else None


def getter_result(memory: Memory, function: int, this: int) -> int | None:
    """Emulates a what() that only returns a field or a constant, as most do. No code is run in the target."""
    decoder, arguments = decoder_for(memory.arch.name), memory.arch.arguments
    if decoder is None or not arguments:
        return None
    stack = 1 << 8 * memory.word_size - 1  # where nothing can be read but what the path itself has stored
    explorer = Explorer(decoder, Path(memory, function, {arguments[0]: this, memory.arch.sp: stack}))
    for path, instruction in islice(explorer, _LONGEST_GETTER):
        if instruction.flow is Flow.RETURN:
            return path.values.get(decoder.RESULT_REGISTER)
        if instruction.flow is Flow.JUMP and (destination := path.destination(instruction)):
            explorer.follow(path, destination)
        elif instruction.flow is not Flow.NEXT:
            break
    return None


def _is_standard(process: Process, function: int) -> bool:
    module = process.modules.at(function)
    symbol = module and module.symbol_at(function)
    return bool(symbol and re.search(r"(logic|runtime)_error(::|4)what", symbol.name))


def _bases(memory: Memory, type_info: int, part: int) -> Iterator[tuple[int, int]]:
    """Yields each base class, and where its part of the object is. The type_info's type says how they are listed."""
    word = memory.word_size
    form = _name(memory, memory.word(memory.word(type_info) - word))
    if "__si_class_type_info" in form:
        yield memory.word(type_info + 2 * word), part
    elif "__vmi_class_type_info" in form:
        for index in range(min(memory.u32(type_info + 2 * word + 4), _MAX_BASES)):
            base, flags = memory.words(type_info + 2 * word + 8 + index * 2 * word, 2)
            offset = flags - (flags >> 8 * word - 1 << 8 * word) >> 8
            is_virtual = flags & 1  # then the object's vtable holds the offset
            yield base, (part + (memory.word(memory.word(part) + offset) if is_virtual else offset)) % (1 << 8 * word)
