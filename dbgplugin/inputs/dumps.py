"""Finds the thread dumps in a text."""

from __future__ import annotations

import re
from functools import cached_property
from itertools import islice

from dbgplugin.inputs.documents import Document
from dbgplugin.inputs.passages import Outline, Passage, passages
from dbgplugin.inputs.text import Text
from dbgplugin.model import garbage
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import dataclass, replace
from dbgplugin.model.report import Report
from dbgplugin.readers.threaddump import json_dump
from dbgplugin.readers.threaddump.dump import Dump, Form
from dbgplugin.readers.threaddump.report import dump_report
from dbgplugin.readers.threaddump.text import dumps_in_text

MAX_DUMPS_IN_TEXT = 10_000

_BANNER = re.compile(r'Full thread dump|Attaching to (?:process ID|core) |"threadDump"')
_HEADING = re.compile(
    r'(?:#\d+ )?"(?:.*?"\s+(?:#\d+ |daemon |(?:os_)?prio=|[iI]d=\d|- Thread t@))|#\d+ "|Thread \S+: \(state = '
)
_STACK = re.compile(r"nid=|Thread\.State|\.java:\d|Native Method|@bci=")


@dataclass
class DumpDocument(Document):
    path: str
    dump: Dump
    warnings: tuple[str, ...]
    is_reading = True

    def report(self, search: FileSearch, environment: bool) -> Report:
        return self._report

    @cached_property
    def _report(self) -> Report:
        with garbage.collection(on=False):
            report = dump_report(self.dump)
        return replace(report, warnings=(*self.warnings, *report.warnings))


class _DumpOutline(Outline):
    """A writer's passage runs on through all of its dumps, unless they change between text and JSON."""

    landmark = re.compile(
        r'Full thread dump|Attaching to |Dump\b|=(?:(?<=prio=)|(?<= [iI]d=))\d|Thread t@|\(state = |#\d+ \\?["&]'
    )
    second_line = re.compile(r'"|at |- |#\d|java\.lang\.Thread\.State|Threads class|JDK version|Debugger |java\.base/')
    typical_line = re.compile(r'Native Method|Thread\.run\(|nid=|@bci=|Thread\.State|"stack"')

    def start(self, line: str, following: str) -> int | None:
        found = _BANNER.search(line) or _HEADING.search(line)
        if found and (found.re is _BANNER or _STACK.search(following) or _STACK.search(line)):
            return found.start()
        return None

    def continues(self, passage: Passage, line: str) -> bool:
        banner = _BANNER.search(line)
        if json_dump.START.match(passage.parts[0]):
            return bool(json_dump.START.search(line)) or line.lstrip().startswith('"name"')
        if banner is None:
            if passage.prefix.line is None or _BANNER.match(passage.parts[0]):
                self.landmark = _BANNER  # which is far quicker than to stop at each thread
            return True
        # Another writer's dump may follow one whose lines are bare.
        return not json_dump.START.search(line) and (passage.prefix.line is not None or not banner.start())


def dumps_in(text: Text) -> list[DumpDocument]:
    text.check_size()
    found = list(islice(passages(text.pieces(), _DumpOutline()), MAX_DUMPS_IN_TEXT + 1))
    with garbage.collection(on=False):
        every = (dump for passage in found for dump in _dumps_of(passage))
        dumps = list(islice(filter(_is_real, every), MAX_DUMPS_IN_TEXT + 1))
    if max(len(found), len(dumps)) > MAX_DUMPS_IN_TEXT:
        cause = f"{text.path} holds more than {MAX_DUMPS_IN_TEXT:,} thread dumps"
        raise InputError(cause, "cut out those that you want")
    return [DumpDocument(text.path, dump, (text.problem,) if text.problem else ()) for dump in dumps]


def _dumps_of(passage: Passage) -> list[Dump]:
    text = passage.text
    return json_dump.dumps_in_json(text) if json_dump.START.match(text) else dumps_in_text(passage.before, text)


def _is_real(dump: Dump) -> bool:
    """Whether this is a thread dump at all.

    An application's own line can look like a heading, but not like a whole thread.
    """
    return dump.has_start or any(one.frames and (one.tid or one.state or one.form is Form.FILE) for one in dump.threads)
