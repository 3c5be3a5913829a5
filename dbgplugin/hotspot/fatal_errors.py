"""What the JVM said as it gave up. None of it is in VMStructs, so most of it needs libjvm's own symbols."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.kinds import Origin
from dbgplugin.model.owners import is_jvm
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import Evidence
from dbgplugin.native.runtime import frames as runtime_frames
from dbgplugin.native.runtime.messages import MAX_TEXT, is_text
from dbgplugin.process import peeking
from dbgplugin.process.module import Module
from dbgplugin.process.process import Process

_REPORTING = r"VMError::report_and_die\w*"
_FIRST_ERROR_ID = 0xE000_0000  # a signal has its number for an id
_ALLOCATORS = {1: "malloc", 2: "mmap", 3: "mprotect"}  # by id, from that one
_STATICS = ("id", "message", "detail_msg", "filename", "lineno", "size")
_JNI_BANNER = b"FATAL ERROR in native method: "
_OUT_OF_MEMORY = lazy_pattern(b"OutOfMemory encountered: [^%]")
_VARIABLES = 2 << 20  # around the end of libjvm
_DLL_VARIABLES = 4 << 20  # before the end of jvm.dll
_ERROR_ID = lazy_pattern(rb"[\0-\4]\0\0\xe0")
_FILE_AFTER_ID = 1072  # the message, 1,024 bytes of detail, the thread, the pc and the exception lie between
_SOURCE_FILE = lazy_pattern(r"\w\.[ch]pp$")
_FRAMES_OF_FATAL_ERROR = 2  # itself and os::abort, unless a cold part is split off; a reported error takes more


def has_begun_report(process: Process, library: Module) -> bool | None:
    """Whether the JVM has begun to report a fatal error; None for a JVM without symbols."""
    names = "_ZN7VMError16_first_error_tidE", "_ZN7VMError15first_error_tidE"
    address = next(filter(None, map(library.local_address_of, names)), None)
    return None if address is None else process.memory.read(address, process.arch.word_size).strip(b"\xff") != b""


def internal_error(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    if process.arch.os == "windows":
        library = process.modules.at(frames[0].registers.lookup_pc) if is_jvm(frames[0].site) else None
        fields = library and _from_variables(process, library)
    else:
        at = runtime_frames.index_of(frames, _REPORTING)
        library = None if at is None else process.modules.at(frames[at].registers.lookup_pc)
        fields = library and (_from_statics(process, library) or _from_object(process, library))
    if not fields or fields[0] < _FIRST_ERROR_ID:
        return None
    kind, *pointers, line, size = fields
    message, detail, file = (process.memory.c_string(text, MAX_TEXT) if text else None for text in pointers)
    if allocator := _ALLOCATORS.get(kind - _FIRST_ERROR_ID):
        return Evidence(Origin.JVM_MEMORY, f"{allocator} failed: {detail or message}", file=file, line=line, size=size)
    return Evidence(
        Origin.JVM, ": ".join(filter(None, (message, detail))) or None, file=file, line=line if file else None
    )


def _from_statics(process: Process, library: Module) -> tuple[int, ...] | None:
    addresses = []
    for name in _STATICS:
        if (address := library.local_address_of(f"_ZN7VMError{len(name) + 1}_{name}E")) is None:
            return None
        addresses.append(address)
    kind, message, detail, file, line, size = addresses
    memory = process.memory
    return memory.u32(kind), memory.word(message), detail, memory.word(file), memory.i32(line), memory.word(size)


def _from_variables(process: Process, library: Module) -> tuple[int, ...] | None:
    """Searches jvm.dll's variables for the error's fields, which Microsoft's compiler lays out as they are declared."""
    memory = process.memory
    for start, data in peeking.peek(process, max(library.end - _DLL_VARIABLES, library.start), library.end):
        for at in (start + found.start() for found in _ERROR_ID.finditer(data)):
            file = attempt(partial(memory.word, at + _FILE_AFTER_ID)) if at % 8 == 0 else None
            if file and library.start < file < library.end and _SOURCE_FILE.search(memory.c_string(file, MAX_TEXT)):
                line, size = memory.i32(at + _FILE_AFTER_ID + 8), memory.word(at + _FILE_AFTER_ID + 16)
                return memory.u32(at), memory.word(at + 8), at + 16, file, line, size
    return None


def _from_object(process: Process, library: Module) -> tuple[int, ...] | None:
    """Reads the error's fields from the object on the stack in which JDK 8 keeps them."""
    memory, variable = process.memory, library.local_address_of("_ZN7VMError11first_errorE")
    if not (error := memory.word(variable) if variable else 0):
        return None
    size = memory.word_size
    # The id; the message and its detail; the thread, pc, siginfo and context; the file and line; progress; the size.
    layout = memory.layout(f"I{size - 4}xPP{4 * size}xPi{4 + 2 * size}xP")
    return memory.unpack(layout, error)


def jni_fatal_error(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    """Finds the text given to JNI's FatalError, which is still in a register unless the compiler reused that."""
    at = runtime_frames.index_of(frames, r"jni_FatalError|ReportJNIFatalError")
    if at is None and runtime_frames.index_of(frames, _REPORTING) is None:  # -Xcheck:jni mostly has its report inlined
        aborting, checking = (
            runtime_frames.index_of(frames, "os::abort"),
            runtime_frames.index_of(frames, r"checked_jni_\w+"),
        )
        if aborting is not None and checking is not None and aborting < checking:
            return Evidence(Origin.JNI, _printed_whole(process, frames[0].registers.sp))
    return None if at is None else _jni_text(process, frames, at)


def error_without_names(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    """Recognises a stripped JVM's two deaths that are not its own fault, by their depth and their text."""
    start = (runtime_frames.index_of(frames, "abort") or len(frames)) + 1
    inside = list(takewhile(lambda frame: is_jvm(frame.site), frames[start:]))
    library = process.modules.at(inside[0].registers.pc) if inside and inside[0].site.symbol is None else None
    if library is None:
        return None
    sp = frames[0].registers.sp
    is_from_jni = len(inside) <= _FRAMES_OF_FATAL_ERROR or _last_printed(process, sp) is not None
    if is_from_jni and start + len(inside) < len(frames):
        return _jni_text(process, frames, start + len(inside) - 1)
    on_stack = sp, min(inside[-1].registers.sp, sp + runtime_frames.DEAD_STACK)
    for place in on_stack, (max(library.end - _VARIABLES, library.start), library.end + _VARIABLES):
        for at, data in peeking.peek(process, *place):
            if found := _OUT_OF_MEMORY.search(data):
                return Evidence(Origin.JVM, process.memory.c_string(at + found.start(), MAX_TEXT))
    return None


def _jni_text(process: Process, frames: Sequence[StackFrame], at: int) -> Evidence:
    own, every = (_texts(process, runtime_frames.saved_values(process, frames, at, own)) for own in (True, False))
    printed = _last_printed(process, frames[0].registers.sp)
    # What was printed may have been partly overwritten since, so it only chooses.
    confirmed = {text for text in every if printed and text[:8] == printed[:8].partition("\n")[0]}
    texts = confirmed or (set() if printed and is_text(printed[:8]) else own)
    return Evidence(Origin.JNI, texts.pop() if len(texts) == 1 else _printed_whole(process, frames[0].registers.sp))


def _texts(process: Process, values: set[int]) -> set[str]:
    memory, texts = process.memory, set()
    for value in values:
        first = attempt(partial(memory.word, value))
        is_object = first is not None and process.mapping_at(first) is not None  # it starts with a pointer
        text = None if is_object else attempt(partial(memory.c_string, value, MAX_TEXT))
        if text and is_text(text) and not text.encode().startswith(_JNI_BANNER):
            texts.add(text)
    return texts


def _last_printed(process: Process, sp: int) -> str | None:
    """What is left of the text, in the buffer below sp in which the JVM put it together."""
    for start, data in peeking.peek(process, sp - runtime_frames.DEAD_STACK, sp):
        if (at := data.rfind(_JNI_BANNER)) >= 0:
            kept = attempt(partial(process.memory.c_string, start + at, MAX_TEXT))
            return kept and kept[len(_JNI_BANNER) :]
    return None


def _printed_whole(process: Process, sp: int) -> str | None:
    printed = _last_printed(process, sp) or ""
    return printed[:-1] if printed.endswith("\n") and is_text(printed) else None
