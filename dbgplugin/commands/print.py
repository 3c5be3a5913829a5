"""`print`: the Java object, class, method or field behind a JNI handle or an address."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from functools import cache

from dbgplugin.commands.parser import add_file_options, add_print_options, address, file_search
from dbgplugin.hotspot.jni.meanings import Meanings
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.errors import InputError, TargetError, attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.objects import MAX_DEPTH, MAX_LENGTH, SUMMARY, Limits, Meaning
from dbgplugin.render.json import objects as json_objects
from dbgplugin.render.text import objects
from dbgplugin.survey.session import Session, core_session

_IN_COLLECTION = "the JVM is collecting garbage, so objects may be half moved"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("address", metavar="ADDRESS", type=address, help="in hexadecimal")
    parser.add_argument("core", metavar="CORE")
    add_print_options(parser)
    add_file_options(parser)


def run(arguments: Namespace) -> int:
    with open_core(arguments.core, file_search(arguments)) as core:
        sys.stdout.writelines(describe(core_session(core), arguments.address, None, None, arguments))
    return 0


def describe(session: Session, value: int, c_type: str | None, tid: int | None, arguments: Namespace) -> list[str]:
    """`tid` is that of the debugger's selected thread."""
    jvm = needed_jvm(session)
    value %= 1 << 8 * jvm.memory.word_size
    registers = {} if tid is None else attempt(lambda: session.target.registers(tid)) or {}
    meanings = _meanings(session, tid, registers, limits_of(arguments), may_switch=True)
    meaning = _excused(session, meanings.of(value, c_type, arguments.holder))
    if meaning.problem == "wild" and not arguments.holder:
        from dbgplugin.commands import pc

        meaning.detail = f"{meaning.detail}. It {pc.describe(session, value).partition(' ')[2].splitlines()[0]}"
    if meaning.object and attempt(lambda: jvm.objects.in_stopping_gc):
        meaning.warnings.append(_IN_COLLECTION)
    return [json_objects.render(meaning)] if arguments.format == "json" else list(objects.render(meaning))


def summarise(session: Session, value: int, c_type: str, tid: int, registers: Mapping[int, int]) -> str:
    """For a debugger that is in the midst of printing, so it is asked for nothing but memory."""
    meanings = _meanings(session, tid, registers, SUMMARY, may_switch=False)
    return objects.summary(_excused(session, meanings.of(value, c_type)))


def needed_jvm(session: Session) -> Jvm:
    if session.jvm is None:
        why = (warning.partition("only native frames are shown: ")[2] for warning in session.process.warnings)
        raise InputError(next(filter(None, why), "no JVM can be read in this process"))
    return session.jvm


def limits_of(arguments: Namespace) -> Limits:
    if arguments.depth > MAX_DEPTH or arguments.length > MAX_LENGTH:
        raise InputError(f"--depth is at most {MAX_DEPTH}, and --length at most {MAX_LENGTH}")
    return Limits(arguments.depth, arguments.length, arguments.raw)


def _excused(session: Session, meaning: Meaning) -> Meaning:
    """A pointer to what a slim or cut core leaves out may be a good one."""
    mapping = session.process.mapping_at(meaning.address)
    if meaning.problem == "wild" and mapping and (mapping.permissions or "r").startswith("r"):
        try:
            session.process.memory.read(meaning.address, 1)
        except TargetError as error:
            meaning.problem, meaning.detail = "unreadable", f"not anything that can be told here: {error}"
    return meaning


def _meanings(
    session: Session, tid: int | None, registers: Mapping[int, int], limits: Limits, may_switch: bool
) -> Meanings:
    """`may_switch` is whether the debugger may be asked for other threads' registers."""
    jvm = needed_jvm(session)
    selected = None if tid is None else jvm.threads.find(tid, registers.get(session.process.arch.sp))

    @cache
    def frames_of(thread: JavaThread) -> Sequence[StackFrame]:
        """Only a thread that is running Java code has no anchor."""
        if frames := session.anchored_stack(thread).frames:
            return frames
        if registers and selected and thread.address == selected.address:
            return session.stack(tid or 0, registers).frames
        return session.stack(thread.tid).frames if may_switch and thread.tid else ()

    return Meanings(jvm, frames_of, selected, limits)
