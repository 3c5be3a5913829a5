"""Finds a part of a crash log that lacks the line with the process's id: a few sections, or only frames."""

from __future__ import annotations

import re

from dbgplugin.inputs.logs import LogDocument, LogOutline, logs_in
from dbgplugin.inputs.passages import Passage
from dbgplugin.inputs.text import Text
from dbgplugin.readers.crashlog.frames import frames_in
from dbgplugin.readers.crashlog.log import CrashLog

_FIRST_LINES = ("A fatal error has been detected", "Current thread (0x")
_FRAME = r"[CV] {1,2}\\?\[[^\]\n]{1,200}\+0x|j {1,2}[\w$.\\]{1,500}\(|J \d{1,9}%? {1,2}(?:[cC][12]|jvmci) |v {1,2}~\w"


class _PartOutline(LogOutline):
    landmark = re.compile(
        "|".join(map(re.escape, (*_FIRST_LINES, "JRE version: ", "Problematic frame:", "Native frames: ")))
        + r"|Java frames: \(|siginfo: ?(?:si\\?_signo|EXCEPTION|Exception)|Stack: \\?\[0x|Native memory allocation \("
        + r"|SIG[A-Z]{3,4} \(0x\w{1,2}\) at pc=|EXCEPTION[A-Z_\\]{1,40} \(0x\w{8}\) at pc="
        + rf"|Internal Error \(\S{{1,400}}:\d|(?<!\S)(?:{_FRAME})"
    )
    second_line = re.compile(rf"#|{landmark.pattern}|[CVjJv] |0x|RAX=")

    def start(self, line: str, following: str) -> int | None:
        found = self.landmark.search(line)
        return found and len(line[: found.start()].rstrip().removesuffix("#"))

    def continues(self, passage: Passage, line: str) -> bool:
        first = next((words for words in _FIRST_LINES if words in line), None)
        return first is None or not any(first in part for part in passage.parts)


def parts_in(text: Text) -> list[LogDocument]:
    return [found for found in logs_in(text, _PartOutline()) if _shows_crash(found.log)]


def _shows_crash(log: CrashLog) -> bool:
    listed = (log.problematic_frame, log.section("Native frames"), log.section("Java frames"))
    return bool(log.error) or any(any(frames_in(text)) for text in listed)
