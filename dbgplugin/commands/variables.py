"""`print` and `locals` in a debugger, which know the chosen Java frame's names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from dbgplugin.commands.debugger import Debugger, Evaluated, Selection
from dbgplugin.commands.java_frames import cursor_of, names_frame
from dbgplugin.commands.output import Format, Output, View
from dbgplugin.commands.print import ask_meaning, checked_limits, completed, required_jvm, shown
from dbgplugin.commands.sources import Source
from dbgplugin.hotspot.values.contents import ValueReader
from dbgplugin.hotspot.values.paths import Scope, Step, UnknownNameError, steps_of
from dbgplugin.hotspot.values.whole_locals import variables_of, whole
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.objects import BRIEF, Limits, Meaning, MeaningKind
from dbgplugin.model.options import FileSearch
from dbgplugin.render.json import objects as json_objects
from dbgplugin.render.text import listing, objects
from dbgplugin.render.text.style import Style
from dbgplugin.survey.long_addresses import mark_addresses
from dbgplugin.survey.session import Session

_PATHS = "give a path of fields and indexes, such as order.items[0]"


def print_expression(
    host: Debugger,
    source: Source,
    search: FileSearch,
    view: View,
    evaluate: Callable[[str], Evaluated],
    expression: tuple[str, ...],
    depth: int | None = None,
    length: int | None = None,
    raw: bool = False,
    holder: str | None = None,
) -> Output:
    """Shows a Java path or a C expression. A name that both have is that of the kind of frame that the user is on."""
    text, limits = " ".join(expression), checked_limits(depth, length, raw)
    steps = steps_of(text) if holder is None and host.has_process() else None
    if steps:
        with _thread(host, search) as thread, suppress(UnknownNameError, TargetError):
            if thread.is_on_java:
                return shown(thread.meaning(text, steps, limits), view)
    try:
        address, c_type = evaluate(text)
    except InputError as not_c:
        if not steps:
            if (start := re.match(r"[\w$]+", text)) and _is_javas(host, search, start[0]):
                raise InputError(f"{start[0]} is Java's, and takes no call or operator", _PATHS) from None
            raise
        with _thread(host, search) as thread:
            try:
                return shown(thread.meaning(text, steps, limits), view)
            except (UnknownNameError, TargetError) as not_java:
                raise InputError(f"{str(not_c).rstrip('.')}, and {not_java}") from None
    return shown(ask_meaning(source, address, c_type, limits, holder), view)


def _is_javas(host: Debugger, search: FileSearch, name: str) -> bool:
    with suppress(InputError, TargetError), _thread(host, search) as thread:
        return thread.scope.knows(name)
    return False


def list_locals(
    host: Debugger,
    search: FileSearch,
    view: View,
    style: Style,
    name: str | None,
    depth: int | None = None,
    length: int | None = None,
    raw: bool = False,
    full: bool = False,
) -> Output:
    limits = checked_limits(depth, length, raw)
    with _thread(host, search) as thread:
        jvm, stack = required_jvm(thread.session), thread.stack
        steps = None if name is None or thread.means_frame(name) else steps_of(name)
        index = thread.choose(None if steps else name)
        brief = not (steps or full or depth or length or raw or view.format == Format.JSON)
        if name and steps:
            try:
                found = {name: thread.scope.value(steps, limits)}
            except InputError as error:
                raise InputError(f'thread "{stack.name}" has no frame of {name}, and {error}') from None
        else:
            held = variables_of(jvm, stack.frames, index).items()
            found = {name: whole(ValueReader(jvm, BRIEF if brief else limits), value) for name, value in held}
        mark_addresses(thread.session, list(found.values()))
        record = stack.frames[index].record()
    if view.format == Format.JSON:
        return Output([json_objects.render_variables(index, record, found)])
    return Output([listing.heading(index, record, style), *objects.render_variables(found, brief)])


def completions(host: Debugger, typed: str) -> list[str]:
    with _thread(host, FileSearch()) as thread:
        return list(thread.scope.completions(typed))


@contextmanager
def _thread(host: Debugger, search: FileSearch) -> Iterator[_Thread]:
    selection = host.selection()  # gdb has no Java frames while we read its process
    with host.stopped(search) as session:
        yield _Thread(host, session, selection)


class _Thread:
    """The selected thread, for one command."""

    def __init__(self, host: Debugger, session: Session, selection: Selection) -> None:
        self.session = session
        self.stack = session.stack(selection.tid)
        self._cursor = cursor_of(host)
        self._selection = selection

    @property
    def is_on_java(self) -> bool:
        return self._cursor.is_on_java(self.stack, self._selection)

    def means_frame(self, word: str) -> bool:
        """Whether a word names a frame. A variable of the chosen frame comes before a method of the same name."""
        with suppress(InputError):
            if word not in ("up", "down") and word in self.scope.variables:
                return False
        return names_frame(self.stack, word)

    def choose(self, wanted: str | None) -> int:
        return self._cursor.choose(self.stack, self._selection, wanted)

    @cached_property
    def scope(self) -> Scope:
        jvm, frames = required_jvm(self.session), self.stack.frames
        index = self.choose(None) if any(frame.is_java for frame in frames) else None
        origin = None if index is None else frames[index].site.origin
        if index is None or origin is None:
            return Scope(jvm, {}, 0)
        return Scope(jvm, variables_of(jvm, frames, index), jvm.methods.at(origin.method).holder)

    def meaning(self, text: str, steps: list[Step], limits: Limits) -> Meaning:
        value = self.scope.value(steps, limits)
        return completed(self.session, Meaning(value.address or 0, MeaningKind.VARIABLE, object=value, name=text))
