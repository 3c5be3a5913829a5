"""Our frames as a debugger's own backtrace names them."""

from __future__ import annotations

from dbgplugin.model.frames import Kind
from dbgplugin.model.stack import Stack
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.style import Style


def label(stack: Stack, index: int, after_gap: bool = False) -> str:
    frame = stack.frames[index]
    site = frame.site
    words = [frame_text.name(site), *([] if site.kind in (Kind.NATIVE, Kind.SIGNAL) else [f"[{site.kind}]"])]
    if frame.is_java and site.inlines:
        words.append(f"[in {frame_text.inline_text(site.inlines[0], Style())}]")
    words += frame_text.doubts(frame.record())
    if after_gap or index in stack.gaps:
        words.append("[after missing frames]")
    if stack.stop and index == len(stack.frames) - 1:
        words.append(f"[incomplete: {stack.stop.reason}]")
    return " ".join(words)


def with_line(stack: Stack, index: int) -> str:
    site = stack.frames[index].site
    return label(stack, index) + (printable(f" at {site.file}:{site.line}") if site.file and site.line else "")
