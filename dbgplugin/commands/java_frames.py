"""`frame` and `list`, and the chosen Java frame of the selected thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from dbgplugin.commands.debugger import Debugger, Selection
from dbgplugin.commands.output import Output
from dbgplugin.commands.print import required_jvm
from dbgplugin.commands.source_path import SourcePath
from dbgplugin.formats.smap import SourcePosition
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.kotlin import kotlin_lines
from dbgplugin.hotspot.metadata.names import ends_with
from dbgplugin.model.errors import InputError
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.options import FileSearch
from dbgplugin.model.owners import is_binding, is_generated_class, passes_call_on
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.stack import Stack
from dbgplugin.render.text import listing
from dbgplugin.render.text.style import Style


def choose(
    host: Debugger, search: FileSearch, style: Style, frame: str | None, source_path: Sequence[str] = ()
) -> Output:
    with _chosen(host, search, frame, source_path) as (jvm, stack, index):
        text = [listing.heading(index, stack.frames[index].record(), style)]
        with suppress(InputError):  # `list` says why there is no more
            text += list(cursor_of(host).source(jvm, stack.frames[index].site, 0, style))
    return Output(text)


def list_source(
    host: Debugger, search: FileSearch, style: Style, frame: str | None, context: int, source_path: Sequence[str] = ()
) -> Output:
    with _chosen(host, search, frame, source_path) as (jvm, stack, index):
        heading = listing.heading(index, stack.frames[index].record(), style)
        return Output([heading, *cursor_of(host).source(jvm, stack.frames[index].site, context, style)])


@contextmanager
def _chosen(
    host: Debugger, search: FileSearch, wanted: str | None, source_path: Sequence[str] = ()
) -> Iterator[tuple[Jvm, Stack, int]]:
    """Gives the JVM, the selected thread's stack and the index of the chosen frame."""
    selection = host.selection()  # gdb has no Java frames while we read its process
    host.source_path.given = source_path or host.source_path.given
    with host.stopped(search) as session:
        jvm, stack = required_jvm(session), session.stack(selection.tid)
        yield jvm, stack, cursor_of(host).choose(stack, selection, wanted)


@cache
def cursor_of(host: Debugger) -> Cursor:
    return Cursor(host.command, host.source_path)


class _Choice(NamedTuple):
    selection: Selection
    frames: list[tuple[int, str | None]]  # the pc and method of each, up to the chosen one


class Cursor:
    """Keeps the chosen frame, until the debugger selects another or the stack changes."""

    def __init__(self, command: str, sources: SourcePath) -> None:
        self._sources = sources
        self._command = command
        self._choice: _Choice | None = None

    def choose(self, stack: Stack, selection: Selection, wanted: str | None) -> int:
        if self._choice and self._holds(stack, selection):
            current = len(self._choice.frames) - 1
        else:
            current, self._choice = _nearest(stack, selection), None
        if wanted is not None:
            current = self._named(stack, wanted, current)
            self._choice = _choice_of(stack, selection, current + 1)
        return current

    def is_on_java(self, stack: Stack, selection: Selection) -> bool:
        """Whether the user has gone to a Java frame, with our command or with the debugger's."""
        start = _selected(stack, selection)
        return self._holds(stack, selection) or any(frame.is_java for frame in stack.frames[start : start + 1])

    def _holds(self, stack: Stack, selection: Selection) -> bool:
        return self._choice is not None and self._choice == _choice_of(stack, selection, len(self._choice.frames))

    def _named(self, stack: Stack, wanted: str, current: int) -> int:
        java = [at for at, frame in enumerate(stack.frames) if frame.is_java]
        walk = f"'{self._command}' lists the frames with their numbers"
        if wanted in ("up", "down"):
            at = java.index(current) + (1 if wanted == "up" else -1)
            if not 0 <= at < len(java):
                raise InputError(f"#{current} is the {'outer' if at > 0 else 'inner'}most Java frame")
            return java[at]
        if wanted.removeprefix("#").isdecimal():
            index = int(wanted.removeprefix("#")[:20])
            if index >= len(stack.frames):
                raise InputError(f"the thread has {len(stack.frames):,} frames, so there is no #{index}", walk)
            if index not in java:
                raise InputError(f"#{index} is {stack.frames[index].site.name}, which is not a Java frame", walk)
            return index
        for at in java:
            if ends_with(stack.frames[at].site.name, wanted):
                return at
        raise InputError(f'thread "{stack.name}" has no frame of {wanted}', walk)

    def source(self, jvm: Jvm, site: Site, context: int, style: Style) -> Iterator[str]:
        if site.kind == Kind.JNI:
            raise InputError(f"{site.name} is a native method", f"'{self._command} frame up' chooses its caller")
        if site.file is None or site.line is None:
            raise InputError(f"no source line is known for {site.name}", "compile its class with -g")
        own, inlined = SourcePosition(site.file, site.line, site.class_name or ""), None
        if site.dump_source and site.origin:
            method = jvm.methods.at(site.origin.method)
            if mapped := kotlin_lines(jvm, method, site.bci, jvm.methods.line(method, site.bci)):
                own, inlined = mapped.own or own, mapped.inlined
        yield from self._excerpt(jvm, site, own, context, style)
        if inlined:
            yield f"\n{listing.note(f'Inlined there: {site.inlines[0].symbol}', style)}"
            try:
                yield from self._excerpt(jvm, site, inlined, context, style)
            except InputError as error:
                yield listing.note(str(error), style)

    def _excerpt(self, jvm: Jvm, site: Site, place: SourcePosition, context: int, style: Style) -> Iterator[str]:
        owner, problems = place.owner.replace("/", "."), list[str]()
        source = self._sources.find(jvm, site, owner, place.file, problems)
        if source is None:
            where = f"{', '.join(self._sources.search_path)}, near its class or in the JDK"
            raise InputError(
                "; ".join([f"the source of {owner}, {place.file}, is not in {where}", *problems]),
                "give its folder or sources jar with --source-path",
            )
        lines = source.lines()
        if not 0 < place.line <= len(lines):
            raise InputError(f"{source} has no line {place.line}", "give the sources that the class was compiled from")
        return listing.excerpt(str(source), lines, place.line, context, style)


def names_frame(stack: Stack, word: str) -> bool:
    """Whether a word is meant as a frame, where it could be a variable too."""
    is_named = any(frame.is_java and ends_with(frame.site.name, word) for frame in stack.frames)
    return is_named or word in ("up", "down") or word.removeprefix("#").isdecimal()


def _choice_of(stack: Stack, selection: Selection, count: int) -> _Choice:
    return _Choice(selection, [(frame.site.pc, frame.site.method) for frame in stack.frames[:count]])


def _selected(stack: Stack, selection: Selection) -> int:
    if selection.ours is not None:
        return selection.ours
    return next((at for at, frame in enumerate(stack.frames) if frame.registers.sp == selection.sp), 0)


def _nearest(stack: Stack, selection: Selection) -> int:
    """Finds the first frame outwards from the debugger's that someone wrote, or else the nearest Java frame."""
    java = [at for at, frame in enumerate(stack.frames) if frame.is_java]
    if not java:
        raise InputError(f'thread "{stack.name}" has no Java frames', "select a thread that has")
    start = _selected(stack, selection)
    outwards = [at for at in java if at >= start] or java[-1:]
    with_bytecode = [at for at in outwards if stack.frames[at].site.kind != Kind.JNI] or outwards
    written = (at for at in with_bytecode if at == start or not _is_glue(stack.frames[at].site))
    return next(written, with_bytecode[0])


def _is_glue(site: Site) -> bool:
    """Whether a frame only passes a call on: to a lambda, through a method handle, or to C by JNA or FFM."""
    return is_generated_class(site.class_name or "") or passes_call_on(site) or is_binding(site)
