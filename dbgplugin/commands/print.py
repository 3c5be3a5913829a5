"""`print` of a number: the Java object, class, method or field behind a JNI handle or an address."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from dbgplugin.commands.output import Format, Output, View
from dbgplugin.commands.sources import Source
from dbgplugin.hotspot.jni.meanings import Meanings
from dbgplugin.hotspot.jvm import Jvm, find_jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.errors import InputError, TargetError, attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.kinds import JniProblem
from dbgplugin.model.objects import MAX_DEPTH, MAX_LENGTH, SUMMARY, WHOLE, Limits, Meaning
from dbgplugin.render.json import objects as json_objects
from dbgplugin.render.text import objects
from dbgplugin.render.text.machine import pointee_words
from dbgplugin.survey.addresses import pointee
from dbgplugin.survey.long_addresses import mark_addresses
from dbgplugin.survey.session import Session

_IN_COLLECTION = "the JVM is collecting garbage, so objects may be half moved"


def run(
    source: Source,
    view: View,
    address: int,
    depth: int | None = None,
    length: int | None = None,
    raw: bool = False,
    holder: str | None = None,
) -> Output:
    return shown(ask_meaning(source, address, None, checked_limits(depth, length, raw), holder), view)


def ask_meaning(source: Source, address: int, c_type: str | None, limits: Limits, holder: str | None) -> Meaning:
    tid = source.selected_tid()
    return source.ask(lambda session: meaning_of(session, address, c_type, tid, limits, holder))


def shown(meaning: Meaning, view: View) -> Output:
    return Output([json_objects.render(meaning)] if view.format == Format.JSON else objects.render(meaning))


def meaning_of(
    session: Session, value: int, c_type: str | None, tid: int | None, limits: Limits, holder: str | None = None
) -> Meaning:
    """Finds what a value stands for. `tid` is that of the debugger's selected thread."""
    jvm = required_jvm(session)
    value %= 1 << 8 * jvm.memory.word_size
    registers = {} if tid is None else attempt(lambda: session.target.registers(tid)) or {}
    meanings = _meanings(session, tid, registers, limits, may_switch=True)
    meaning = _unless_left_out(session, meanings.of(value, c_type, holder))
    if meaning.problem == JniProblem.WILD and not holder:
        there = pointee(session.process, jvm, value, session.stack)
        meaning.detail = f"{meaning.detail}. It is {pointee_words(there).splitlines()[0]}"
    return completed(session, meaning)


def completed(session: Session, meaning: Meaning) -> Meaning:
    """Adds what its object's `long`s point at, and a warning if that object may be moving."""
    if meaning.object:
        mark_addresses(session, [meaning.object])
        if attempt(lambda: required_jvm(session).objects.in_stopping_gc):
            meaning.warnings.append(_IN_COLLECTION)
    return meaning


def summarise(session: Session, value: int, c_type: str, tid: int, registers: Mapping[int, int]) -> str:
    """Describes a value in one line. The debugger is in the midst of printing, so it is asked only for memory."""
    meanings = _meanings(session, tid, registers, SUMMARY, may_switch=False)
    return objects.summary(_unless_left_out(session, meanings.of(value, c_type)))


def required_jvm(session: Session) -> Jvm:
    """Gives the session's JVM. Where it has none, the search is made again for the error that says why."""
    return session.jvm or find_jvm(session.process)


def checked_limits(depth: int | None, length: int | None, raw: bool) -> Limits:
    limits = Limits(depth or WHOLE.depth, length or WHOLE.length, raw)
    if limits.depth > MAX_DEPTH or limits.length > MAX_LENGTH:
        raise InputError(f"--depth is at most {MAX_DEPTH}, and --length at most {MAX_LENGTH}")
    return limits


def _unless_left_out(session: Session, meaning: Meaning) -> Meaning:
    """Calls a wild pointer only unreadable if it points to what a slim or cut core leaves out."""
    mapping = session.process.mapping_at(meaning.address)
    if meaning.problem == JniProblem.WILD and mapping and (mapping.permissions or "r").startswith("r"):
        try:
            session.process.memory.read(meaning.address, 1)
        except TargetError as error:
            meaning.problem, meaning.detail = "unreadable", f"not anything that can be told here: {error}"
    return meaning


def _meanings(
    session: Session, tid: int | None, registers: Mapping[int, int], limits: Limits, may_switch: bool
) -> Meanings:
    """Makes a reader of handles. `may_switch` lets it ask the debugger for other threads' registers."""
    jvm = required_jvm(session)
    selected = None if tid is None else jvm.threads.find(tid, registers.get(session.process.arch.sp))

    @cache
    def frames_of(thread: JavaThread) -> Sequence[StackFrame]:
        """Walks a thread from its anchor, which only one that is running Java code lacks."""
        if frames := session.anchored_stack(thread).frames:
            return frames
        if registers and selected and thread.address == selected.address:
            return session.stack(tid or 0, registers).frames
        return session.stack(thread.tid).frames if may_switch and thread.tid else ()

    return Meanings(jvm, frames_of, selected, limits)
