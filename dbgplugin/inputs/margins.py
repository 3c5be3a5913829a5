"""Notices text that was wrapped or chopped at a margin, joins what it can, and marks where the rest was cut.

The sign of either is a line that leaves a parenthesis open, among lines that are hardly ever longer. Wrapping also
shows in lines that go on in the next, just where the next word would not have fitted.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from dbgplugin.model.names import CUT

_MARGINS = range(50, 260)
_LONGEST_WORD = 25  # that usually goes to the next line whole
_ENOUGH_BROKEN = 6  # with different ends; gdb puts one remark after many frames of one length
_MOST_ROWS = 50  # of one wrapped line
_HEX_DUMP = re.compile(r"\s*(=>)?0x[0-9a-f]{8,16}:\s+[0-9a-f]{2,16} ")  # its text column may hold any character


def restored(lines: list[str], line_start: re.Pattern[str]) -> tuple[list[str], str | None]:
    """Gives the lines, and a warning if they were damaged. `line_start` matches how the reader's own lines begin."""
    ended = enumerate(lines[:-1])  # the last may have been cut anywhere
    own = [at for at, line in ended if len(line) >= _MARGINS.start // 2 and line_start.match(line.lstrip())]
    unclosed = [at for at in own if _depth(lines[at]) > 0]
    lengths = [len(lines[at]) for at in own]
    reach = max((len(lines[at]) for at in unclosed), default=0)
    has_margin = reach in _MARGINS and sum(length > reach + _LONGEST_WORD for length in lengths) <= len(own) // 50
    width = max((length for length in lengths if not has_margin or length <= reach + _LONGEST_WORD), default=0)
    is_crowded = sum(length > width - _LONGEST_WORD for length in lengths) >= _ENOUGH_BROKEN
    if width not in _MARGINS or not (has_margin or is_crowded):
        return lines, None
    followed = (at for at in own if lines[at + 1][:2].strip() and not line_start.match(lines[at + 1].lstrip()))
    broken = [at for at in followed if _overflows(lines[at], lines[at + 1], width)]
    closed = [at for at in unclosed if any(_depth(line) < 0 for line in lines[at + 1 : at + 5])]
    overflowed = [at for at in closed if _overflows(lines[at], lines[at + 1], width)]
    ends = {lines[at + 1] for at in broken if len(lines[at + 1]) <= width} if 2 * len(closed) >= len(unclosed) else ()
    # Where few overflow, the writer broke them itself, as gdb does.
    if len(ends) >= _ENOUGH_BROKEN or (has_margin and 2 * len(overflowed) > len(unclosed)):
        is_hard = all(len(lines[at]) >= width - 1 for at in overflowed) and _are_full(lines, broken, width)
        warning = f"the text was wrapped at about {width} columns, and its lines may not all be joined rightly"
        return list(_joined(lines, width, is_hard, line_start)), f"{warning}; pass on the file itself"
    if not has_margin or 2 * len(closed) > len(unclosed):
        return lines, None
    if sum(length >= reach - 1 for length in lengths) < 2 or sum(length > reach + 1 for length in lengths) > 1:
        return lines, None
    width = min(width, reach + 1)
    warning = f"long lines were chopped at {width} columns, so their ends are missing; pass on the file itself"
    return [_marked(line) if len(line) in (width - 1, width) else line for line in lines], warning


def _depth(line: str) -> int:
    depth = line.count("(") - line.count(")")
    return 0 if depth and _HEX_DUMP.match(line) else depth


def _overflows(row: str, following: str, width: int) -> bool:
    return len(row) + 1 + len(following.lstrip().partition(" ")[0]) > width


def _are_full(lines: Sequence[str], broken: Sequence[int], width: int) -> bool:
    return 10 * sum(len(lines[at]) >= width - 1 for at in broken) >= 9 * len(broken)


def _joined(lines: Sequence[str], width: int, is_hard: bool, line_start: re.Pattern[str]) -> Iterator[str]:
    """Joins lines that were wrapped. A terminal wraps at any character, and a mail program at a space or a hyphen."""
    rows = [lines[0]]
    for line in lines[1:]:
        last = rows[-1]
        is_full = len(last) >= width - 1 if is_hard else _overflows(last, line, width)
        is_unfinished = last.endswith((",", "@")) or _depth("".join(rows)) > 0
        # What follows a run of padding may have left its row far from full.
        is_full = is_full or (not is_hard and line.startswith(("/", "[", "{")))
        start = line_start.match(line.lstrip())
        # A terminal may break a list of name=value anywhere.
        is_new = line.startswith("#") or (start and not is_unfinished and not (is_hard and start[0].endswith("=")))
        if is_new or _HEX_DUMP.match(line) or not is_full or not line.strip() or len(rows) > _MOST_ROWS:
            yield "".join(rows)
            rows = [line]
        else:
            rows[-1] += " " if _lost_space(last, line, width, is_hard) else ""
            rows.append(line)
    yield "".join(rows)


def _lost_space(row: str, following: str, width: int, is_hard: bool) -> bool:
    if is_hard or not row:
        return len(row) < width
    is_long_word = len(row) == width and len(row.rpartition(" ")[2] + following.partition(" ")[0]) > width
    return not is_long_word and not re.search(r"\w-$", row[-2:])


def _marked(line: str) -> str:
    """Drops the last word, which may be only the start of a name or a number."""
    if line.endswith((")", "]")) and not _depth(line):
        return line
    return line[: max(map(line.rfind, " (+")) + 1] + CUT
