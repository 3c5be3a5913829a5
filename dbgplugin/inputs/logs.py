"""Finds the crash logs in a text, and the fullest log of each crash among several files."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice, takewhile

from dbgplugin.inputs.documents import Document
from dbgplugin.inputs.margins import restored
from dbgplugin.inputs.passages import Outline, Passage, passages
from dbgplugin.inputs.text import Text
from dbgplugin.model.errors import InputError
from dbgplugin.model.kinds import Source
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import dataclass, replace
from dbgplugin.model.report import Report
from dbgplugin.readers.console import is_commit_refused, thread_error
from dbgplugin.readers.crashlog import options
from dbgplugin.readers.crashlog import report as log_reports
from dbgplugin.readers.crashlog.log import HEADING, CrashLog
from dbgplugin.readers.crashlog.text import ERROR_LINE, NO_MEMORY, OUT_OF_MEMORY, OWN_ERRORS

MAX_LOGS_IN_TEXT = 10_000

_ERROR = re.compile(ERROR_LINE)
_BEFORE_PID = re.compile(r"(pc=0x[0-9a-f]+|:\d+\)|\(0x[0-9a-f]+\)|kill\)|handler\)), pid=")
# Another thread writes this wherever the first has got to, even within a line.
_INTERRUPTION = re.compile(r"\[thread -?\d{1,20} also had an error\]\n")
_BROKEN_ERROR_LINE = re.compile(rf"^#(?:(?:(?!tid=).){{0,500}}{_INTERRUPTION.pattern}){{1,100}}.*tid=.*", re.MULTILINE)
_BEFORE_ERROR_LINE = re.compile(r"[#\s]*$|.*(A fatal error|also had an error)")
_LINE_START = re.compile(
    rf"#|=>|0x[0-9a-f]{{8,16}}\b(?! \[0x|,0x|\s*$)|[CVjJv] |[0-9a-f]{{8,16}}-[0-9a-f]{{8}}|Current thread "
    rf"|{HEADING.pattern[1:]}"
    r"|(?!si_|id=|sp=)[A-Za-z][\w /.-]{0,40}(?::(?!:)\B|=)|/proc/|/sys/|\[(?:error|timeout|thread) |\w+ +\w+ += "
)
_FRAME_START = re.compile(r"\s*[CVjJv] ")
_BANNER = re.compile(r"\n-{5,} +([A-Z] [A-Z] [A-Z])")
_BANNERS = ("S U M", "T H R", "P R O", "S Y S")
_MIXED = "the lines of two crash logs are mixed with nothing to tell them apart, so only the error's own line is used"


@dataclass
class LogDocument(Document):
    path: str
    log: CrashLog
    warnings: tuple[str, ...]
    source = Source.CRASH_LOG

    def report(self, search: FileSearch, environment: bool) -> Report:
        report = log_reports.log_report(self.log, search)
        report = replace(report, warnings=(*self.warnings, *report.warnings))
        return options.with_private_details(report, self.log) if environment else report


class LogOutline(Outline):
    landmark = re.compile(rf", pid=\d{{1,10}}, tid=|{re.escape(NO_MEMORY)}")
    second_line = re.compile(r"#|JRE version|Native memory allocation")
    # Besides headings, the lines of the sections that can be long: frames, threads and mappings.
    typical_line = re.compile(
        rf"\n[ \t]*(?:[jJCVv] +\S|0x[0-9a-f]{{8}}|[0-9a-f]{{8,16}}-[0-9a-f]{{8}}|{HEADING.pattern[1:]})"
    )
    last_line = re.compile(r"\n[ \t]*END\.[ \t]*\n")

    def start(self, line: str, following: str) -> int | None:
        if NO_MEMORY in line:
            column = line.index(NO_MEMORY) if re.search("# |Native memory allocation", following) else None
        else:  # the application's own lines may have a pid and a tid
            error = _BEFORE_PID.search(line) and _ERROR.search(line)
            column = error.start() if error else None
        return None if column is None else len(line[:column].rstrip().removesuffix("#").removesuffix("\\"))

    def continues(self, passage: Passage, line: str) -> bool:
        """Whether a line belongs to the log so far.

        After a failed allocation, the line that names the error comes some way down.
        """
        error = _ERROR.search(line)
        is_memory = error is not None and OWN_ERRORS.get(error["where"], error["error"]) == OUT_OF_MEMORY
        return is_memory and not any(map(_ERROR.search, passage.parts))

    def mended(self, piece: str) -> str:
        if " # JRE version: " in piece:  # a chat or a web page may run all the lines together
            piece = re.sub(r"(?m)^.*", lambda line: _apart(line[0]), piece)
        if " also had an error]" not in piece:
            return piece
        return _BROKEN_ERROR_LINE.sub(
            lambda line: "".join(_INTERRUPTION.findall(line[0])) + _INTERRUPTION.sub("", line[0]), piece
        )


def _apart(line: str) -> str:
    return re.sub(r" #(?= |$)", "\n#", line) if " # JRE version: " in line and ", tid=" in line else line


def logs_in(text: Text, outline: Outline | None = None) -> list[LogDocument]:
    """Finds one log for each crash. The console gets the first lines too, so those may come before the log itself."""
    text.check_size()
    found = list(islice(passages(text.pieces(), outline or LogOutline()), MAX_LOGS_IN_TEXT + 1))
    if len(found) > MAX_LOGS_IN_TEXT:
        cause = f"{text.path} holds more than {MAX_LOGS_IN_TEXT:,} crash logs"
        raise InputError(cause, "cut out the one that you want")
    documents: list[LogDocument] = []
    latest: dict[str, int] = {}  # by heading
    for passage in found:
        new = _document(text, passage)
        at = latest.get(new.log.heading, -1) if new.log.heading else -1
        if documents and documents[at].log.is_part_of(new.log):
            new.log.before = documents[at].log.before
            documents[at] = new
        elif not documents or not new.log.is_part_of(documents[at].log):
            latest[new.log.heading] = len(documents)
            documents.append(new)
    return documents


def _document(text: Text, passage: Passage) -> LogDocument:
    own, warnings = passage.text, [text.problem] if text.problem else []
    before = "".join(takewhile(_BEFORE_ERROR_LINE.match, reversed(passage.before.splitlines(keepends=True))))
    interruptions = [*reversed(_INTERRUPTION.findall(before)), *_INTERRUPTION.findall(own)]
    *lines, last = "\n".join([_INTERRUPTION.sub("", own), *interruptions]).split("\n")
    (*lines, last), damage = restored([*lines, last], _LINE_START)
    warnings += filter(None, [damage])
    if "JRE version: " in passage.before[-400:] and "JRE version: " not in own and not passage.interrupts:
        warnings.append("the lines seem to be in reverse order, so little of them is used; export the oldest first")
    lines = lines or [""]
    if _FRAME_START.match(own):
        lines[:0] = _heading_for(own)
    own = "\n".join(
        ["", *filter(None, map(str.strip, lines)), last.strip()]
    )  # a last line with no end is a sign of a cut
    banners = [_BANNERS.index(name) for name in _BANNER.findall(own) if name in _BANNERS]
    if passage.interrupts and banners != sorted(set(banners)):
        own, warnings = f"{lines[0].strip()}\n", [*warnings, f"{_MIXED}; pass on each JVM's own output"]
    return LogDocument(text.path, CrashLog(own, passage.before), tuple(warnings))


def _heading_for(frames: str) -> list[str]:
    if not re.match(r"\s*(j |v .*call_stub)", frames):
        return ["Native frames:"]
    # A fault is hardly ever in such a frame, so those above it are missing.
    return ["Native frames:", "...<more frames>..."] if "Java frames:" in frames else ["Java frames:"]


def fullest(documents: Iterable[Document]) -> list[LogDocument]:
    """Picks the fullest log of each crash, which may also be in the console's output and in copies."""
    by_heading: dict[str, list[LogDocument]] = {}
    refused: CrashLog | None = None  # a thread or memory, for a reason that only the console has
    for found in documents:
        if isinstance(found, LogDocument):
            alike = by_heading.setdefault(found.log.heading, [])
            refused = found.log if thread_error(found.log.before) or is_commit_refused(found.log.before) else refused
            if not any(found.log.is_part_of(other.log) for other in alike):
                alike[:] = [*(other for other in alike if not other.log.is_part_of(found.log)), found]
    nameless = by_heading.pop("", [])  # the console gets no pid with a failed allocation
    named = [found for alike in by_heading.values() for found in alike]
    for found in named:
        if refused and refused.is_part_of(found.log):
            found.log.before = refused.before
    return named + [found for found in nameless if not any(found.log.is_part_of(other.log) for other in named)]
