"""A Rust panic's message and place. Rust has no stable layout, so each is known by its shape, or not at all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.report import Evidence
from dbgplugin.native.runtime.dying import DEAD_STACK, MAX_TEXT, glance, index_of, is_text, slots
from dbgplugin.process.process import Process

_PANICKING = r"(std|core)::panicking::.*|(__rustc::)?rust_(panic|begin_unwind)"
_SECOND_PANIC = r"core::panicking::panic_(cannot_unwind|in_cleanup|no_unwind)"
_EXCEPTION_CLASSES = (b"MOZ\0RUST", b"TSUR\0ZOM")
_RUNTIME_FRAMES = 12
_HOLDERS_WITHOUT_NAMES = 3  # the hook's caller, the panic handler and panic_fmt
_LONGEST_PATH = 4096
_LONGEST_MESSAGE = 1 << 24
_PAYLOAD_WORDS = range(3, 12)  # where an exception's boxed payload may be, by the unwinder's size on this CPU


def panic(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    """Several of the runtime's frames point at the place, and one between those holds the message."""
    named = index_of(frames, _PANICKING)
    if named is None:
        abort = index_of(frames, "abort")
        start = 0 if abort is None else abort + 1
        count = len(list(takewhile(lambda frame: frame.site.symbol is None, frames[start : start + _RUNTIME_FRAMES])))
        if count < _HOLDERS_WITHOUT_NAMES:
            return None
        runtime = range(start, start + count)
    elif index_of(frames, _SECOND_PANIC) is not None:  # whose own message and place say nothing
        return Evidence("rust", _unwinding_message(process, frames))
    else:
        last = max(at for at in range(len(frames)) if index_of(frames[at : at + 1], _PANICKING) == 0)
        runtime = range(named, min(last + 1, named + _RUNTIME_FRAMES))
    holders: dict[tuple[str, int], list[int]] = defaultdict(list)
    for index in runtime:
        for place in {_place(process, value) for value in set(slots(process, frames, index))}:
            if place:
                holders[place].append(index)
    ranked = sorted(holders, key=lambda place: -len(holders[place]))
    counts = [len(holders[place]) for place in ranked[:2]] + [0, 0]
    if counts[0] < (_HOLDERS_WITHOUT_NAMES if named is None else 1) or counts[0] == counts[1]:
        return None if named is None else Evidence("rust", _unwinding_message(process, frames))
    file, line = ranked[0]
    if file.endswith("core/src/panicking.rs"):
        return Evidence("rust", _unwinding_message(process, frames))
    # An unwinding panic has moved its message into an exception.
    message = _unwinding_message(process, frames) or _only(_strings(process, frames, holders[file, line][0] + 1))
    return Evidence("rust", message, file=file, line=line)


def _place(process: Process, address: int) -> tuple[str, int] | None:
    """A Location: a constant with a file's name and its length, a line and a column."""
    memory = process.memory
    module = process.modules.at(address)
    if module is None or address % memory.word_size or "x" in _permissions(process, address):
        return None
    name, length, line, _ = attempt(lambda: memory.unpack(memory.layout("PPII"), address)) or (0, 0, 0, 0)
    if not (line and 0 < length < _LONGEST_PATH and module.start <= name < module.end):
        return None
    file = _text(process, name, length)
    return (file, line) if file and file.endswith(".rs") else None


def _permissions(process: Process, address: int) -> str:
    mapping = process.mapping_at(address)
    return (mapping and mapping.permissions) or ""


def _strings(process: Process, frames: Sequence[StackFrame], index: int) -> set[str]:
    words = (0, *slots(process, frames, index), 0)
    found = (_string(process, *words[at - 1 : at + 3]) for at in range(1, len(words) - 2))
    return set(filter(None, found))


def _string(process: Process, before: int, pointer: int, length: int, after: int) -> str | None:
    """A constant's pointer and length; or a String's, whose capacity comes first or, before Rust 1.66, between."""
    if process.modules.at(pointer) is None and not 0 < length <= before <= _LONGEST_MESSAGE:
        length = after if 0 < after <= length else 0
    return _text(process, pointer, length) if 0 < length <= _LONGEST_MESSAGE else None


def _text(process: Process, address: int, length: int) -> str | None:
    data = attempt(lambda: process.memory.read(address, min(length, MAX_TEXT))) or b""
    text = data.decode(errors="ignore" if length > MAX_TEXT else "replace")
    return text if is_text(text) else None


def _unwinding_message(process: Process, frames: Sequence[StackFrame]) -> str | None:
    """The unwinder leaves pointers to its exception below sp. Freeing one that was caught overwrites its class."""
    memory, sp = process.memory, frames[0].registers.sp
    word = memory.layout("P")
    holders: dict[int, int] = {}
    for start, data in glance(process, sp - DEAD_STACK, min(frames[-1].registers.sp, sp + DEAD_STACK)):
        for at in range(-start % word.size, len(data) - word.size + 1, word.size):
            holders.setdefault(word.unpack_from(data, at)[0], start + at)
    messages = set()
    for value, holder in holders.items():
        if value and value % word.size == 0 and _is_exception(process, value):
            exception = memory.word(holder)
            memory.u64(exception)  # so that a slim core keeps the way to it
            messages |= _payloads(process, exception)
    return _only(messages)


def _is_exception(process: Process, address: int) -> bool:
    if process.modules.at(address):
        return False
    return attempt(lambda: process.target.read(address, 8)) in _EXCEPTION_CLASSES


def _payloads(process: Process, exception: int) -> set[str]:
    """A Box<dyn Any> is a pointer and a vtable, whose size tells a &str from a String."""
    memory, size = process.memory, process.arch.word_size
    for at in _PAYLOAD_WORDS:
        box, vtable = attempt(partial(memory.words, exception + at * size, 2)) or (0, 0)
        if not box or process.modules.at(box) or not process.modules.at(vtable):
            continue
        _, length, alignment = attempt(partial(memory.words, vtable, 3)) or (0, 0, 0)
        if alignment == size and length in (2 * size, 3 * size):
            words = memory.words(box, length // size)
            shapes = [(0, *words, 0)] if len(words) == 2 else [(*words, 0), (0, *words)]
            return set(filter(None, (_string(process, *shape) for shape in shapes)))
    return set()


def _only(texts: set[str]) -> str | None:
    return texts.pop() if len(texts) == 1 else None
