"""Reads what a log shows of mistakes with native memory and JNI. `survey.mistakes` finds more in a process."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from dbgplugin.arch.windows_exceptions import is_bad_access
from dbgplugin.model.bad_pointers import NEVER_MAPPED, bad_pointer, is_low_half, is_printable, is_text
from dbgplugin.model.call_shapes import bridge_of, foreign_libraries, jni_frame, visits_objects
from dbgplugin.model.frames import Kind
from dbgplugin.model.jni_functions import FAILED_LOOKUPS, JniFunction, Parameter, jni_function
from dbgplugin.model.kinds import Access, Bridge, FreedKind, FreedSign, JniProblem, RegionKind
from dbgplugin.model.owners import is_java, is_jdk_library, is_jvm, is_library
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence, Frame, FreedMemory, HeapDamage, JniCall, NativeCall
from dbgplugin.model.target import SI_KERNEL
from dbgplugin.model.waits import VmState
from dbgplugin.native.runtime.malloc import block_with_link
from dbgplugin.readers.crashlog.machine import Machine

_BUFFER = re.compile(r" is an oop:?\s+(java\.nio\.DirectByteBufferR?)\s((?:.*\n){1,3}(?:- .*\n){1,30})")
_EXCEPTION = re.compile(
    r"^Event: ([\d.]{1,20}) Thread 0x(\w{1,16}) Exception <a '([\w/$]+)'.*(?:\nthrown.*)?", re.MULTILINE
)
_JUST_BEFORE = 2  # seconds, since the log's own time is taken while it is being written
_CALLED_FROM_C = 2  # Java frames


def with_mistakes(crash: Crash, machine: Machine, frames: Sequence[Frame]) -> Crash:
    evidence = crash.evidence or Evidence()
    if not is_bad_access(crash.signal) or evidence.sender is not None:
        return crash
    pointer = bad_pointer(crash.code, crash.address, evidence)
    bridge, damage = bridge_of(frames), None
    if visits_objects(frames, machine.log.thread.name, machine.log.operation):
        has_text = _comes_of_text(machine, pointer or 0)
        damage = HeapDamage(is_text=has_text, libraries=foreign_libraries(one.path for one in machine.libraries))
    call = None
    if bridge in (Bridge.JNA, Bridge.FFM):
        call = NativeCall(bridge, low_half=is_low_half(pointer, machine.mappings))
    evidence = replace(
        evidence,
        freed=_upcall_stub(machine, frames) or _buffer(machine, evidence, pointer) or _block(machine, frames, pointer),
        jni_call=_jni_call(machine, frames, pointer) or _java_call(crash, frames),
        heap_damage=damage,
        native_call=call,
    )
    return replace(crash, evidence=evidence)


def _comes_of_text(machine: Machine, pointer: int) -> bool:
    """Whether a bad pointer was made of text.

    A class pointer is 4 bytes added to a base, so it shows only 3. A register with more text must bear those out.
    """
    is_narrow_text = is_printable((pointer & 0xFFFFFF).to_bytes(3, "little"))
    return is_text(pointer) or (is_narrow_text and any(map(is_text, machine.registers.values())))


def _jni_call(machine: Machine, frames: Sequence[Frame], pointer: int | None) -> JniCall | None:
    index = jni_frame(frames)
    function = None if index is None else jni_function(frames[index].symbol)
    if function is None:
        return None
    if machine.log.line("Current thread is native thread") is not None:
        return JniCall(function.name, JniProblem.NOT_ATTACHED)
    is_null = pointer is not None and pointer < NEVER_MAPPED
    return JniCall(function.name, exception=_failed_lookup(machine, function) if is_null else None)


def _failed_lookup(machine: Machine, function: JniFunction) -> str | None:
    """Names the thread's last exception, if a lookup of something that this function takes has just thrown it."""
    log = machine.log
    own = [found for found in _EXCEPTION.finditer(log.text) if machine.whole_address(found[2]) == log.thread.address]
    ended = re.search(r"elapsed time: (\d{1,12}(?:\.\d{1,9})?) seconds", log.text)
    if not own or ended is None:
        return None
    thrown, second = own[-1][3].replace("/", "."), int(own[-1][1].partition(".")[0] or 0)
    parameter = FAILED_LOOKUPS.get(thrown)
    # Linking Java code throws the same errors, from other files.
    is_from_jni = ("systemDictionary.cpp" if parameter is Parameter.CLASS else "jni.cpp") in own[-1][0]
    is_recent = float(ended[1]) - second < _JUST_BEFORE + 1
    return thrown if is_recent and is_from_jni and parameter in function.parameters else None


def _java_call(crash: Crash, frames: Sequence[Frame]) -> JniCall | None:
    """Finds a Java method that met a pointer which is no address at all, right after a library called it."""
    rest = list(dropwhile(is_jvm, frames))
    java = list(takewhile(is_java, rest))
    callers = rest[len(java) :]
    index = jni_frame(callers)
    function = None if index is None else jni_function(callers[index].symbol)
    if index is None or function is None or crash.code != SI_KERNEL or not 0 < len(java) <= _CALLED_FROM_C:
        return None
    is_from_library = any(is_library(frame) and not is_jdk_library(frame) for frame in callers[index + 1 : index + 2])
    takes_objects = re.match(r"\(.*[L\[].*\)", java[-1].signature or "")
    return JniCall(function.name, method=java[-1].name) if is_from_library and takes_objects else None


def _upcall_stub(machine: Machine, frames: Sequence[Frame]) -> FreedMemory | None:
    """Recognises a call through a freed upcall stub.

    A thread that is in native code runs neither a compiled method nor unused parts of the code cache.
    """
    if not frames or frames[0].pc != machine.log.pc:
        return None
    top, is_native = frames[0], machine.log.thread.vm_state == VmState.IN_NATIVE
    is_unused = top.kind == Kind.NATIVE and top.module is None and any(top.pc in code for code in machine.code_cache)
    is_astray = is_native and (is_unused or top.kind in (Kind.COMPILED, Kind.INLINED))
    return FreedMemory(FreedKind.UPCALL_STUB) if is_astray or top.symbol == "upcall_stub_load_target" else None


def _buffer(machine: Machine, evidence: Evidence, pointer: int | None) -> FreedMemory | None:
    """Finds a direct buffer that a register or a stack slot points at, and that covers the unmapped address."""
    # A Windows log has no memory map, but any buffer that is still there can be read.
    is_unreadable = machine.system == "windows" and evidence.access is Access.READ
    is_unmapped = evidence.region.kind == RegionKind.UNMAPPED if evidence.region else is_unreadable
    if pointer is None or pointer < NEVER_MAPPED or not is_unmapped:
        return None
    sections = map(machine.log.pointees, ("Register", "Stack slot"))
    for name, fields in _BUFFER.findall("".join(sections)):
        address, capacity = (
            re.search(rf"'{one}' '[JI]' @\d+ +(\d{{1,20}})\b", fields) for one in ("address", "capacity")
        )
        if address and capacity and 0 <= pointer - int(address[1]) < int(capacity[1]):
            kind = FreedKind.MAPPED_BUFFER if re.search(r"'fd' .* a '", fields) else FreedKind.DIRECT_BUFFER
            return FreedMemory(kind, (FreedSign.UNMAPPED,), name)
    return None


def _block(machine: Machine, frames: Sequence[Frame], pointer: int | None) -> FreedMemory | None:
    is_in_c = bool(frames) and frames[0].kind == Kind.NATIVE and not is_jvm(frames[0])
    if machine.system == "linux" and is_in_c and pointer and block_with_link(pointer, machine.registers.values()):
        return FreedMemory(FreedKind.MALLOC, (FreedSign.FREE_LIST_LINK,))
    return None
