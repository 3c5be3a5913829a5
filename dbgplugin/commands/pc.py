"""`pc ADDRESS`: what is at an address."""

from __future__ import annotations

from dbgplugin.commands.output import Output
from dbgplugin.commands.sources import Source
from dbgplugin.render.text.machine import inlined_lines, pointee_words
from dbgplugin.survey.addresses import pointee, with_native_inlines
from dbgplugin.survey.session import Session


def run(source: Source, address: int) -> Output:
    return Output([source.ask(lambda session: describe(session, address)) + "\n"])


def describe(session: Session, address: int) -> str:
    """Says what is at an address in one line, and in one more for each function or method inlined there."""
    found = pointee(session.process, session.jvm, address, session.stack)
    found = with_native_inlines(session.process, found, address)
    return "\n".join([f"{address:#x} is {pointee_words(found)}", *inlined_lines(found)])
