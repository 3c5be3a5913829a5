"""--group, --state, and repeated and wildcard --thread."""

import random
import re

import pytest

import dbgplugin
from dbgplugin.model.report import Thread
from dbgplugin.render.text.groups import names
from dbgplugin.survey.thread_filter import ThreadFilter
from tests.support.cli import core_report, jstack_walk
from tests.support.hangs import VIRTUAL_WAITS, hang, hung_core


def chosen(path, **options):
    return sorted(thread.name for thread in dbgplugin.walk_core(path, **options).threads)


def test_grouping_shows_every_thread_once():
    path = hang("pool").path
    text = jstack_walk("core", path, "--group").stdout
    counts = [int(count or 1) for count in re.findall(r"^(?:Thread |(\d+) threads with)", text, re.MULTILINE)]
    assert sum(counts) == len(core_report(path, "--group")["threads"])
    assert sorted(counts)[-2:] == [100, 200] and len(text.splitlines()) < 400
    assert 'Names: "request-0" to "request-199"\n' in text and text.count("Hangs.borrow ") == 1


def test_threads_are_chosen_by_state_name_id_and_pattern():
    path = hang("pool").path
    words = "--thread", "request-1?", "--thread", "idle-[1-2]", "--thread", "hang-*", "--thread", "absent"
    report = core_report(path, *words, "--state", "waiting", "--state", "BLOCKED")
    requests = [f"request-{number}" for number in range(10, 20)]
    assert sorted(thread["name"] for thread in report["threads"]) == ["idle-1", "idle-2", *requests]
    assert report["warnings"] == ["no thread has the id or name absent"]
    assert report["findings"][0]["text"].startswith("At least 10 threads wait")
    (owner,) = report["unlisted"]
    assert chosen(path, thread=[owner["tid"], "VM Thr*"]) == ["VM Thread", "hang-owner"]
    assert len(chosen(path, thread=("idle-*", "main"), state="WAITING")) == 100


def test_choosing_nothing():
    path = hang("safepoint").path
    assert "Warning: no thread is BLOCKED" in jstack_walk("core", path, "--state", "BLOCKED").stdout
    assert "name x* or y;" in jstack_walk("core", path, "--thread", "x*", "--thread", "y", status=2).stderr
    assert "'TIMED_WAITING'" in jstack_walk("core", path, "--state", "asleep", status=2).stderr
    with pytest.raises(dbgplugin.InputError, match="no state 'ASLEEP'"):
        chosen(path, state="asleep")


def test_virtual_threads_are_chosen_too():
    path = hung_core(25, VIRTUAL_WAITS).path
    assert chosen(path, thread=["unmounted-?", "platform"]) == ["platform", "unmounted-a", "unmounted-b"]
    assert chosen(path, thread=["near-*", "sleeper"], state="TIMED_WAITING", virtual=True) == ["near-a", "sleeper"]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("word", "taken"),
    [
        ("a*", ["a*"]),
        ("a?", ["a*", "ab"]),
        ("w[1]", ["w[1]"]),
        ("w[1]*", ["w1", "w[1]", "w[1]x"]),
        ("[", []),
        ("A*", []),
    ],
)
def test_an_exact_name_is_never_a_pattern(word, taken):
    labels = ["a*", "ab", "w1", "w[1]", "w[1]x"]
    choice = ThreadFilter([word], labels)
    assert [label for label in labels if choice.takes(None, [label])] == taken


@pytest.mark.portable
def test_ranges_of_names_lose_none():
    dice = random.Random(1)
    for _ in range(200):
        forms = dice.sample(["t{}", "t0{}", "p-{}-x", "p-1-t-{}", "{}", "same"], 3)
        given = [dice.choice(forms).format(dice.randrange(12)) for _ in range(dice.randrange(30))]
        spelled = []
        for item in names(Thread(1, name, True, ()) for name in given):
            first, last, times = re.fullmatch(r'"(.*?)"(?: to "(.*)"| \((\d+) times\))?', item).groups()
            spelled += [first] * int(times or 1)
            while last and spelled[-1] != last:
                spelled.append(re.sub(r"(0|[1-9]\d*)(?=\D*$)", lambda at: str(int(at[0]) + 1), spelled[-1], count=1))
        assert sorted(spelled) == sorted(given)
