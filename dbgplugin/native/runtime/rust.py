"""Reads a Rust panic's message and place. Rust has no stable layout, so each is known by its shape, or not at all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.kinds import Origin
from dbgplugin.model.report import Evidence
from dbgplugin.native.runtime.frames import index_of, slots
from dbgplugin.native.runtime.messages import MAX_TEXT, is_text
from dbgplugin.native.runtime.unwinding import exceptions
from dbgplugin.process.process import Process

_PANICKING = r"(std|core)::panicking::(?!try|catch_unwind).*|(__rustc::)?rust_(panic|begin_unwind)"
_SECOND_PANIC = r"core::panicking::panic_(cannot_unwind|in_cleanup|no_unwind)"
_MESSAGE_HOLDER = r"std::panicking::\w+(::<.*>)?::\{\{?closure.*"
_EXCEPTION_CLASSES = b"MOZ\0RUST|TSUR\0ZOM"
_RUNTIME_FRAMES = 12
_HOLDERS_WITHOUT_NAMES = 3  # the hook's caller, the panic handler and panic_fmt
_LONGEST_PATH = 4096
_LONGEST_MESSAGE = 1 << 24
_PAYLOAD_WORDS = range(3, 12)  # where an exception's boxed payload may be, by the unwinder's size on this CPU


def panic(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    """Describes a panic. Several of the runtime's frames point at its place, and one between those has its message."""
    named = index_of(frames, _PANICKING)
    if named is None:
        start = (index_of(frames, "abort") or -1) + 1
        count = len(list(takewhile(lambda frame: frame.site.symbol is None, frames[start : start + _RUNTIME_FRAMES])))
        runtime = range(start, start + count)
    else:
        last = max(at for at in range(len(frames)) if index_of(frames[at : at + 1], _PANICKING) == 0)
        runtime = range(named, min(last + 1, named + _RUNTIME_FRAMES))
    place, holders = _most_held_place(process, frames, runtime)
    if named is None and len(holders) < _HOLDERS_WITHOUT_NAMES:
        return None
    # A panic that unwinds has moved its message into an exception.
    message, reached = _unwinding(process, frames)
    # One that may not unwind further starts a second, whose own message and place say nothing.
    if not place or place[0].endswith("core/src/panicking.rs") or index_of(frames, _SECOND_PANIC) is not None:
        return Evidence(Origin.RUST, message, runtime_frames=reached or 0)
    holder = index_of(frames, _MESSAGE_HOLDER) or holders[0] + 1
    message = message or _only(_strings(process, frames, holder))
    return Evidence(Origin.RUST, message, file=place[0], line=place[1], runtime_frames=holders[-1] + 1)


def _most_held_place(
    process: Process, frames: Sequence[StackFrame], runtime: range
) -> tuple[tuple[str, int] | None, list[int]]:
    """Finds the panic's place, and the frames that point at it. A frame may also hold what an earlier call left."""
    holders: dict[tuple[str, int], list[int]] = defaultdict(list)
    for index in runtime:
        for place in filter(None, {_place(process, value) for value in set(slots(process, frames, index))}):
            holders[place].append(index)
    most = max(map(len, holders.values()), default=0)
    best = [pair for pair in holders.items() if len(pair[1]) == most]
    return best[0] if len(best) == 1 else (None, [])


def _place(process: Process, address: int) -> tuple[str, int] | None:
    """Reads a Location: a constant with a file's name and its length, a line and a column."""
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
    """Finds the strings in a frame. A pointer beside a 1 is mostly a list of one thing, or code beside a flag."""
    words = (0, *slots(process, frames, index), 0) if index < len(frames) else ()
    found = (_string(process, *words[at - 1 : at + 3]) for at in range(1, len(words) - 2))
    return {text for text in found if text and len(text) > 1}


def _string(process: Process, before: int, pointer: int, length: int, after: int) -> str | None:
    """Reads a constant or a String, whose capacity comes before its pointer or, until Rust 1.66, after it."""
    if process.modules.at(pointer) is None and not 0 < length <= before <= _LONGEST_MESSAGE:
        length = after if 0 < after <= length else 0
    return _text(process, pointer, length) if 0 < length <= _LONGEST_MESSAGE else None


def _text(process: Process, address: int, length: int) -> str | None:
    data = attempt(lambda: process.memory.read(address, min(length, MAX_TEXT))) or b""
    text = data.decode(errors="ignore" if length > MAX_TEXT else "replace")
    return text if is_text(text) else None


def _unwinding(process: Process, frames: Sequence[StackFrame]) -> tuple[str | None, int | None]:
    """Finds the message of this thread's exception, and the frame that it reached."""
    thrown = exceptions(process, frames, _EXCEPTION_CLASSES)
    found = {(message, reached) for header, reached in thrown for message in _payloads(process, header)}
    return found.pop() if len(found) == 1 else (None, None)


def _payloads(process: Process, exception: int) -> set[str]:
    """Reads an exception's payload, a Box<dyn Any>. The size in its vtable tells a &str from a String."""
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
