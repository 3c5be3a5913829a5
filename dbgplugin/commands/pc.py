"""`pc ADDRESS`: what is at an address."""

from __future__ import annotations

from dbgplugin.render.text.machine import pointee_words
from dbgplugin.survey.addresses import pointee
from dbgplugin.survey.session import Session


def describe(session: Session, address: int) -> str:
    """One line, or for compiled code one more for each method of the inlining chain."""
    return f"{address:#x} is {pointee_words(pointee(session.process, session.jvm, address, session.stack))}"
