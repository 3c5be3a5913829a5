"""Says what each line of a text is to a thread dump, and joins those that a terminal or a mail program has broken."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from itertools import compress, count, repeat
from operator import is_
from typing import Union

from dbgplugin.model.kinds import Relation
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Frame
from dbgplugin.readers.threaddump.dump import DumpedThread, LockLine
from dbgplugin.readers.threaddump.frames import chopped_frame_in, frame_in
from dbgplugin.readers.threaddump.headings import STATE, chopped_heading_in, heading_in

LONGEST_LINE = 4000
_MOST_PIECES = 8  # of one broken line


class Mark(Enum):
    """The lines that are neither a heading, a frame nor a lock. A pattern's groups are the values of its `Marked`."""

    BLANK = ""
    STATE = rf"java\.lang\.Thread\.State:\s+({STATE})(?:\s+\(([a-z ]+)\)|\s+on\s+(\S+)@([0-9a-f]{{1,8}}))?"
    SYNCHRONIZERS = r"Locked ownable synchronizers:|Number of locked synchronizers = \d+|Locked synchronizers: count.*"
    NOTHING = r"-\s+None|No compile task|-\s+lock is eliminated|Thread: 0x.*|0x[0-9a-f]+(?:, 0x[0-9a-f]+)*,?"
    VM_STATE = r"JavaThread state: _thread_(\w+)"
    COMPILING = r"Compiling:\s+(?:\d+[ %s!bn]+\d?\s+)?(\S+).*"
    CARRYING = r"Carrying virtual thread #(\d{1,18})"
    MOUNTED = r'Mounted virtual thread (?:"(.*)" )?#(\d{1,18})'
    ELIDED = r"\.\.\."
    INCOMPLETE = r"Incomplete stack \(.*?\): (.*)|(Error occurred during stack walking):"
    BANNER = r"Full thread dump(?: (.*))?"
    AGENT = r"Attaching to (?:process ID (\d{1,10})|core ).*"
    AGENT_VERSION = r"JVM version is (\S+)"
    ANNOUNCED = r"_java_thread_list=\w+, length=(\d{1,9}), elements=\{"
    END = r"JNI global ref(?:erence)?s: \d.*"
    HEAP = r"(?!.*[pP]erm)[\w -]{3,40} total [\w ,]{1,60} used (\d{1,15})K \[0x([0-9a-f]{1,16}),.*0x([0-9a-f]{1,16})\)"
    CYCLE = r"Found one Java-level deadlock:"
    WAITER = r'"(.*)":'
    WANTED = r"(?:in JNI, )?waiting (?:to lock|for) (?!\S+ to release lock)(.*),"
    HOLDER = r'(?:in JNI, )?which is held by "(.*)"'
    CYCLES_END = r"Found (?:a total of )?\d+ deadlocks?\..*"
    CYCLE_STACKS = r"Java stack information for the threads listed above:"
    EXCEPTION = r"(?:.*\s)?(?:\w+\.)+[\w$]*(?:Exception|Error|Throwable)(?::.*)?"
    MORE = r"\.\.\. \d+ (?:more|common frames omitted)"


class Marked(NamedTuple):
    mark: Mark
    values: tuple[str | None, ...]


class Damaged(NamedTuple):
    """A line of the dump that something has cut or written into."""

    rest: Line


Line = Union[Frame, LockLine, DumpedThread, Marked, Damaged, None]  # None is someone else's

BLANK = Marked(Mark.BLANK, ())

_MARKS = [(mark, re.compile(mark.value)) for mark in Mark]
_RELATIONS = {
    "locked": Relation.LOCKED,
    "Locked": Relation.LOCKED,
    "eliminated": Relation.ELIMINATED,
    "waiting to lock": Relation.WAITING_TO_LOCK,
    "blocked on": Relation.WAITING_TO_LOCK,
    "waiting on": Relation.WAITING_ON,
    "waiting to re-lock in wait()": Relation.WAITING_TO_RELOCK,
    "parking to wait for": Relation.PARKING,
}
_VERB = rf"(?:-\s+(?:({'|'.join(map(re.escape, _RELATIONS))})\s+)?|(waiting for) .* to release lock on )"
_LOCK = re.compile(
    rf"{_VERB}(?:<(?:(?:0x)?([0-9a-f]{{1,16}})|[a-z ]+)>(?:,?\s+\(a\s+([^\s)]+)(?:\s+for\s+(\S+))?\)|(?<=available>))"
    r'|<?([^\s<]+)@([0-9a-f]{1,8})>?)(?:\s+owned by "(.*)" t@(\d{1,18})|, owner #(\d{1,18}))?'
)
_CHOPPED_LOCK = re.compile(rf"{_VERB}<(?:0x)?([0-9a-f]{{1,16}})>(?:\s+\(a\s+(\S+))?.*")
_CHOPPED_STATE = re.compile(rf"java\.lang\.Thread\.State:\s+({STATE})")
_INITIALIZING = re.compile(r"-\s+waiting on the Class initialization monitor for\s+(\S+)")
_VERBS = "locked|waiting|blocked|parking"
_STARTS = (
    rf'#\d+ "|at(?:\s|$)|-\s+(?:{_VERBS}|<|[\w$]+\.)|java\.lang\.Thread\.State|Full thread'
    r"|(?:Locked|Number|waiting to lock monitor|waiting for ownable|which is)\s"
)
_START = re.compile(rf'\s*(?:{_STARTS}|"|[\w$./]+\.[\w$<>]+(?:\(|$))')
# The rest of a line may start with a quote, or look like a frame with no "at"; but such a frame is indented.
_NO_REST = re.compile(rf'\s*(?:{_STARTS}|"[^"]*"\s+(?:#\d+ |daemon |(?:os_)?prio=|Id=\d+ [A-Z]))|\s\s')
_BEFORE_SPACE = re.compile(r"(^at|\(a|\bdaemon|\bNative|\bUnknown)\n(?! )")
# Where a line of ours starts, or what is left of one, among other text
_WITHIN = re.compile(
    rf'"[^"]*"\s+(?:#\d+ |daemon |(?:os_)?prio=|Id=\d)|#\d+ "|(?<!\S)at\s+[\w$./@-]+\.[\w$<>]+\(|-\s+(?:{_VERBS})\s'
    r"|java\.lang\.Thread\.State|\bnid=\w|<0x[0-9a-f]{8}|\bowned by\b|\w\.java:\d+\)|\bId=\d+$|@[0-9a-f]{1,8}>"
    rf'|"\s+(?:virtual|{STATE})\b'
)
_CUT_SHORT = re.compile(
    r'at\s+[\w$]+(?:[./]|$)|-\s+(?:<|[\w$]+\.)|"[^"]*(?:"[ #\w]{0,9})?$|[a-z.]+/[\w$.]+\.[\w$]+(\(|$)'
)


def classified(lines: Sequence[str]) -> list[Line]:
    known = _Known()
    found = list(map(known.__getitem__, lines))
    unread = list(compress(count(), map(is_, found, repeat(None))))
    joined = 0  # the lines before this one have been dealt with
    for at in unread:
        if at >= joined:
            joined = _mend(lines, found, at)
    return found


class _Known(dict[str, Line]):
    """Reads each distinct line once, so that equal frames are one object."""

    def __missing__(self, text: str) -> Line:
        line = _whole(text.strip())
        if line is not None and not isinstance(line, DumpedThread):
            self[text] = line
        return line


def _whole(text: str) -> Line:
    if not text or len(text) > LONGEST_LINE:
        return None if text else BLANK
    if found := (heading_in(text) if text.startswith(('"', "#", "Thread ", "--")) else None) or _lock_in(text):
        return found
    if frame := frame_in(text):
        return frame
    for mark, pattern in _MARKS:
        if values := pattern.fullmatch(text):
            return Marked(mark, values.groups())
    return None


def _lock_in(text: str) -> LockLine | None:
    if found := _LOCK.fullmatch(text):
        verb, other_verb, address, class_name, mirror_of, hashed_class, hash, owner, *owner_ids = found.groups()
        number, owner_id = address or hash, owner_ids[0] or owner_ids[1]
        return LockLine(
            Relation.WAITING_TO_LOCK if other_verb else _RELATIONS.get(verb),
            _dotted(class_name or hashed_class or ""),
            address=int(number, 16) if number else None,
            mirror_of=mirror_of,
            owner=owner,
            owner_id=int(owner_id) if owner_id else None,
        )
    found = _INITIALIZING.fullmatch(text)
    return LockLine(Relation.WAITING_TO_INITIALIZE, "java.lang.Class", mirror_of=found[1]) if found else None


def _dotted(class_name: str) -> str:
    """Spells a class's name with dots.

    The serviceability agent writes some names with slashes. A hidden class has one of its own.
    """
    return re.sub(r"/(?!\d)", ".", class_name) if "/" in class_name else class_name


def _mend(lines: Sequence[str], found: list[Line], at: int) -> int:
    """Makes what it can of a line that could not be read, and gives the index of the next that it has not used."""
    # A heading or a lock can look whole without its end.
    follows = at and isinstance(found[at - 1], (DumpedThread, LockLine)) and _is_rest(lines, found, at)
    starts = [at - 1] if follows else []
    for first in [*starts, at] if _START.match(lines[at]) else starts:
        end = at + 1
        while end < min(len(lines), first + _MOST_PIECES) and _is_rest(lines, found, end):
            end += 1
        for last in range(end, first + 1, -1):
            pieces = lines[first:last]
            if whole := next(filter(_is_sound, map(_whole, _joinings("\n".join(pieces).strip()))), None):
                found[first:last] = [whole, *[Marked(Mark.NOTHING, ())] * (last - first - 1)]
                return last
    found[at] = _remains(lines[at].strip()[:LONGEST_LINE])
    return at + 1


def _is_sound(joined: Line) -> bool:
    """Refuses a frame that has someone else's words in the middle."""
    return " " not in f"{joined.name}{joined.file}" if isinstance(joined, Frame) else joined is not None


def _joinings(pieces: str) -> tuple[str, str]:
    """Joins a line as if it was broken anywhere, and as if at spaces and hyphens. Long words are always broken."""
    anywhere = _BEFORE_SPACE.sub(r"\1 ", pieces).replace("\n", "")
    return anywhere, re.sub(r"\s*\n\s*", " ", re.sub(r"(?<=\w-)\n", "", pieces))


def _is_rest(lines: Sequence[str], found: Sequence[Line], at: int) -> bool:
    return (found[at] is None or isinstance(found[at], Frame)) and not _NO_REST.match(lines[at])


def _remains(text: str) -> Line:
    if text.startswith("os_prio="):  # the heading of a thread with no name, as JFR's sampler is
        return None
    if heading := chopped_heading_in(text):
        return Damaged(heading)
    if state := _CHOPPED_STATE.match(text):
        return Damaged(Marked(Mark.STATE, (state[1], None, None, None)))
    if within := _WITHIN.search(text):
        text = text[within.start() :]
        lock = _CHOPPED_LOCK.fullmatch(text)
        chopped_lock = LockLine(_RELATIONS.get(lock[1]), lock[4] or "", int(lock[3], 16)) if lock else None
        return Damaged(_whole(text) or chopped_heading_in(text) or chopped_frame_in(text) or chopped_lock)
    return Damaged(None) if _CUT_SHORT.match(text) else None
