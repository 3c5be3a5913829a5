"""Finds a crash log in the text that it was passed on in: a console's, a container's, an e-mail or a bug report."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from dbgplugin.model.errors import InputError

MAX_LOGS_IN_TEXT = 10_000
_LONGEST_PREFIX = 300
_LINES_OF_HEADER = 3

# The line that says what happened. Markdown takes the "#" before it for a heading, so a copy may lack that.
ERROR_LINE = (
    r"(?P<error>[A-Z][A-Z0-9_]{2,40}|Internal Error|Out of Memory Error) \((?P<where>[^\n]{1,400}?)\)"
    r"(?: at pc=0x(?P<pc>[0-9a-f]{1,16})(?: \((?P<sent>sent by [a-z ]{1,40})\))?)?"
    r", pid=(?P<pid>\d{1,10}), tid=(?P<tid>0x[0-9a-f]{1,16}|\d{1,20})"
)
INTERNAL_ERROR, OUT_OF_MEMORY = "Internal Error", "Out of Memory Error"
# Some builds of JDK 8 call their own errors INVALID, and give a number for the kind in place of a file and line.
OWN_ERRORS = {"0xe0000000": INTERNAL_ERROR, **{f"0xe000000{kind}": OUT_OF_MEMORY for kind in "123"}}
# All that the console gets of a failed allocation is this and one more line.
NO_MEMORY = "There is insufficient memory for the Java Runtime Environment to continue."
_FATAL = "A fatal error has been detected by the Java Runtime Environment"
_ERROR = re.compile(ERROR_LINE)
_LANDMARK = re.compile(rf", pid=\d{{1,10}}, tid=|{re.escape(NO_MEMORY)}")
_BEFORE_PID = re.compile(r"(pc=0x[0-9a-f]+|:\d+\)|\(0x[0-9a-f]+\)|kill\)|handler\))$")
_ALLOCATION = re.compile(r"# |Native memory allocation")
_PART_OF_LOG = re.compile(rf"{_FATAL}|Native frames: \(J=|# JRE version: |vm_info: |jvm_args: |Top of Stack: \(sp=")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
# Another thread writes this wherever the first has got to, even within a line.
_INTERRUPTION = re.compile(r"(\[thread -?\d{1,20} also had an error\])\n")
_VARYING = re.compile(
    r"(\d+(?:\.\d+)?)|(\s+)|\b(std(?:out|err)|Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat"
    r"|Sun|[AP]M|[FP]|INFO|WARN|WARNING|ERROR)\b|."
)


def decoded(data: bytes) -> str:
    text = data.decode(json.detect_encoding(data), "replace")
    return _COLOUR.sub("", text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " "))


def holds_part_of_log(text: str) -> bool:
    return bool(_PART_OF_LOG.search(text))


def logs_in(text: str, name: str) -> list[str]:
    """Each from its first line to the next log, with no blank line and nothing before or after a line's own text."""
    if "pid=" not in text and NO_MEMORY not in text:
        return []
    text = _in_one_piece(text)
    starts = list(islice(_starts(text), MAX_LOGS_IN_TEXT + 1))
    if len(starts) > MAX_LOGS_IN_TEXT:
        raise InputError(f"{name} holds more than {MAX_LOGS_IN_TEXT:,} crash logs", "cut out the one that you want")
    ends = [start for start, _ in starts[1:]] + [len(text)]
    return [_bare(text[start:end], prefix) for (start, prefix), end in zip(starts, ends)]


def _in_one_piece(text: str) -> str:
    """Unwraps lines of JSON, as Docker and log collectors keep them, and moves interruptions to the end."""
    if first := _LANDMARK.search(text):
        start = text.rfind("\n", 0, first.start()) + 1
        line = text[start : max(text.find("\n", start), 0) or None]
        if key := next((key for key, value in _strings(line).items() if _LANDMARK.search(value)), None):
            lines = (_strings(line).get(key, "").rstrip("\r\n") + "\n" for line in text.split("\n"))
            text = _COLOUR.sub("", "".join(lines).replace("\r", ""))
    return _INTERRUPTION.sub("", text) + "".join(f"\n{line}\n" for line in _INTERRUPTION.findall(text))


def _strings(line: str) -> dict[str, str]:
    if line.startswith("{"):
        with suppress(ValueError, RecursionError):
            return {key: value for key, value in json.loads(line).items() if isinstance(value, str)}
    return {}


def _starts(text: str) -> Iterator[tuple[int, str]]:
    """Where each log's first telling line starts, and what stands before the JVM's own text on that line."""
    lacks_error_line = False
    for landmark in _LANDMARK.finditer(text):
        if landmark[0] != NO_MEMORY and not _BEFORE_PID.search(text, max(landmark.start() - 30, 0), landmark.start()):
            continue  # the application's own lines may have a pid and a tid
        near = max(landmark.start() - 1000, 0)
        start = max(text.rfind("\n", near, landmark.start()) + 1, near)
        line = text[start : landmark.end() + 100].partition("\n")[0]
        if landmark[0] == NO_MEMORY:
            if not _ALLOCATION.search(text, landmark.end(), landmark.end() + 2 * _LONGEST_PREFIX):
                continue
            before, lacks_error_line = text[start : landmark.start()], True
        elif error := _ERROR.search(line):
            is_memory = OWN_ERRORS.get(error["where"], error["error"]) == OUT_OF_MEMORY
            continues, lacks_error_line = lacks_error_line and is_memory, False
            if continues:
                continue
            before = line[: error.start()]
        else:
            continue
        yield start, before.rstrip().removesuffix("#").removesuffix("\\")


def _bare(text: str, prefix: str) -> str:
    """The last line keeps its lack of an end, which is the sign of a cut."""
    lines = text[len(prefix) :].split("\n")
    if 0 < len(prefix.strip()) <= _LONGEST_PREFIX:
        of_its_shape, of_its_width = r"\s*(?!\s)" + _VARYING.sub(_any_like, prefix.strip()), f".{{{len(prefix)}}}"
        for pattern in map(re.compile, (of_its_shape, of_its_width)):
            # Lines without it are from other writers, unless something just happened to stand before the first line.
            own = [line[found.end() :] for line in lines[1:] if (found := pattern.match(line))]
            if any(line.lstrip().startswith(("#", "JRE version")) for line in own[:_LINES_OF_HEADER]):
                lines[1:] = own if pattern.match(lines[-1]) else [*own, ""]
                break
    return "\n".join([*filter(None, map(str.strip, lines[:-1])), lines[-1].strip()])


def _any_like(part: re.Match[str]) -> str:
    """A timestamp differs from line to line, but keeps its shape."""
    number, space, word = part.groups()
    if number:
        return r" *\d+(?:\.\d+)?(?!\d)"
    return r"\s+(?!\s)" if space else "[A-Za-z]+(?![A-Za-z])" if word else re.escape(part[0])
