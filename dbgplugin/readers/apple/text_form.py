"""Reads a report as text: a .crash file, or the "Translated Report" that Console shows for an .ips file."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import takewhile

from dbgplugin.model.names import CUT, base_name
from dbgplugin.model.records import replace
from dbgplugin.model.report import Frame
from dbgplugin.readers.apple.facts import AppleReport, AppleThread, apple_frame

LINE_START = re.compile(r"\d+ +\S|0x[0-9a-f]+ +- |Thread \d|[A-Z][\w /]{2,40}:(?!:)")

_LONGEST_LINE = 4000
_FIELD = re.compile(r"([A-Z][\w /]{2,40}): ?(.*)")
_THREAD = re.compile(r"Thread (\d{1,6})( Crashed| name)?::? ?(.*)")
_FRAME = re.compile(r"(\d{1,6}) (\S.{0,200}?) 0x([0-9a-f]{1,16}) (.*)")
_PLACE = re.compile(r" \+ (\d{1,20})(?: \((.{1,300}):(\d{1,9})\))?(?: \[inlined\])?$")
_IMAGE = re.compile(r"0x([0-9a-f]{1,16}) ?- ?0x([0-9a-f]{1,16}) .*?(/.*)")
_MOST_SAID = 10

_Images = Sequence[tuple[int, int, str]]


def read_text(rows: Sequence[str]) -> AppleReport:
    lines = [" ".join(row[:_LONGEST_LINE].split()) for row in rows]
    images = sorted(
        (int(found[1], 16), int(found[2], 16), base_name(found[3]))
        for found in filter(None, map(_IMAGE.match, lines))
        if CUT not in found[3]
    )
    report = AppleReport(has_images=bool(images))
    threads: dict[str, AppleThread] = {}
    thread, expected = None, 0
    for at, line in enumerate(lines):
        if found := _THREAD.match(line):
            thread, expected = threads.setdefault(found[1], AppleThread()), 0
            thread.has_crashed = thread.has_crashed or found[2] == " Crashed"
            name, _, queue = found[3].partition("Dispatch queue: ")
            thread.name = name.strip() or queue or thread.name
        elif found := _FRAME.match(line):
            if thread and int(found[1]) >= expected:
                thread.frames += [*([None] if int(found[1]) > expected else []), _frame(found, images)]
                expected = int(found[1]) + 1
        elif found := _FIELD.match(line):
            thread = None
            below = takewhile(lambda other: other and not _THREAD.match(other), lines[at + 1 : at + 1 + _MOST_SAID])
            _add_field(report, found[1], found[2], list(below))
    report.threads = list(threads.values())
    return report


def _add_field(report: AppleReport, label: str, value: str, below: list[str]) -> None:
    pid = re.search(r"\[(\d{1,10})\]$", value)
    if label == "Process" and pid:
        report.pid = int(pid[1])
    elif label == "Code Type":
        report.is_translated = "Translated" in value
    elif label == "Exception Type" and (found := re.match(r"(EXC_\w+)(?: \((SIG[A-Z]+))?", value)):
        report.exception, report.signal = found[1], found[2] or ""
    elif label in ("Exception Codes", "Exception Subtype") and value.startswith(("KERN_", "EXC_")):
        report.subtype = value
    elif label == "Exception Message":
        report.message = value
    elif label == "Termination Reason" and not value.startswith("Namespace SIGNAL"):
        report.termination = " ".join([value, *takewhile(lambda other: not other.startswith("Terminating"), below[:1])])
    elif label == "Terminating Process" and pid and not value.startswith("exc handler"):
        report.ended_by = int(pid[1])
    elif label == "Application Specific Information":
        report.said += below


def _frame(found: re.Match[str], images: _Images) -> Frame:
    """Makes a frame of a line.

    An old report names a framework by its bundle, and the list of images then has its file.
    """
    pc, rest = int(found[3], 16), found[4]
    module, start = None if found[2] == "???" else found[2], None
    if (at := bisect_right(images, (pc + 1,))) and pc <= images[at - 1][1] and module:
        start, _, file = images[at - 1]
        module = file if re.match(r"(com|org|net)\.|\.\.\.", module) else module
    place = _PLACE.search(rest)
    if place is None:
        name = rest.partition("(")[0] if rest.endswith(CUT) and "(" in rest else None
        return apple_frame(pc, module, start, name, None)
    name = rest[: place.start()]
    if re.fullmatch(r"0x[0-9a-f]+|0", name):
        return apple_frame(pc, module, pc - int(place[1]), None, None)
    frame = apple_frame(pc, module, start, name, int(place[1]))
    return replace(frame, file=place[2], line=int(place[3])) if place[2] else frame
