"""A chosen Java frame, and the source around its line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dbgplugin.model.report import Frame
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.style import Role, Style


def heading(index: int, frame: Frame, style: Style) -> str:
    return f"#{index}  {frame_text.kind(frame)}  {frame_text.describe(frame, style)}\n"


def note(text: str, style: Style) -> str:
    return style.paint(Role.FAINT, printable(text)) + "\n"


def excerpt(title: str, lines: Sequence[str], line: int, context: int, style: Style) -> Iterator[str]:
    yield note(title, style)
    last = min(line + context, len(lines))
    for number in range(max(line - context, 1), last + 1):
        text = f"{number:{len(str(last))}}  {printable(lines[number - 1].expandtabs(4))}".rstrip()
        yield (style.paint(Role.HEADING, f"=> {text}") if number == line else f"   {text}") + "\n"
