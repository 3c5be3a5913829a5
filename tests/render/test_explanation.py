"""The text of `explain` fits the terminal, and spends no lines on machinery."""

import os
import re

import pytest

from dbgplugin.render.text.style import Role, Style
from tests.support.cli import core_report, jstack_walk
from tests.support.cores import core
from tests.support.deaths import death


def explained(path, columns):
    return jstack_walk("explain", path, env={**os.environ, "COLUMNS": str(columns)}).stdout


def test_the_answer_is_wrapped_and_loses_no_word():
    narrow, whole = (explained(core(25).path, columns).partition("\n\nThread ")[0] for columns in (72, 1000))
    assert max(map(len, narrow.splitlines())) <= 72 < max(map(len, whole.splitlines()))
    assert narrow.split() == whole.split()
    assert all(re.match(r"[A-Z][\w ]+: | {5}|$", line) for line in narrow.splitlines())


@pytest.mark.portable
def test_colours_take_no_room(monkeypatch):
    for name, value in (("COLUMNS", "60"), ("TERM", "xterm"), ("NO_COLOR", "")):
        monkeypatch.setenv(name, value)
    plain, coloured = (
        "".join(style.wrapped("Cause: ", " ".join([style.paint(Role.BAD, "word")] * 30)))
        for style in (Style(False), Style(True))
    )
    assert plain != coloured and re.sub("\x1b.*?m", "", coloured) == plain


@pytest.mark.parametrize(("way", "entered"), [("null", "<signal handler called> > "), ("assert", "assert_fail")])
def test_machinery_takes_one_line_and_every_frame_is_accounted_for(way, entered):
    path = death(25, way).path
    report, lines = core_report(path), explained(path, 120).partition("\n\nThread ")[2].split("\n\n")[0].splitlines()
    numbers = [re.match(r"(?:=>)? +#(\d+)(?:  to #(\d+): )?", line) for line in lines[1:]]
    covered = [at for one in numbers if one for at in range(int(one[1]), int(one[2] or one[1]) + 1)]
    assert covered == list(range(len(report["threads"][0]["frames"])))
    assert entered in lines[1] and int(numbers[0][2]) + 1 == report["crash"]["blame"]
    assert lines[-1].endswith("the start of the thread") and not any("may be inlined" in line for line in lines)
