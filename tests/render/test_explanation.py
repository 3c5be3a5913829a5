"""The text of `explain` fits the terminal, and spends no lines on machinery."""

import os
import re

import pytest

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.model.kinds import Relation, Source
from dbgplugin.model.report import Crash, Frame, Lock, Report, Thread
from dbgplugin.model.stops import StopReason
from dbgplugin.model.waits import Examined
from dbgplugin.render.text import explanation
from dbgplugin.render.text import report as plain_walk
from dbgplugin.render.text.machinery import machinery
from dbgplugin.render.text.style import Role, Style
from tests.support.cli import core_report, jstack_walk
from tests.support.cores import core
from tests.support.deaths import death


def native(symbol, module="libc.so.6", **more):
    return Frame("native", 0x1000, symbol=symbol, module=module, module_offset=0x10, **more)


def java(**more):
    return Frame("interpreted", 0x2000, class_name="App", method="run", **more)


def stack_text(threads, folds, **more):
    return "".join(plain_walk.stacks(Report(threads, **more), Style(), [plain_walk.Shown(threads)], folds=folds))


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


def test_a_gap_further_up_does_not_unfold_the_start_of_the_thread():
    stack = explained(death(25, "smash").path, 120).partition("frames are missing here")[2]
    assert re.search(r"Deaths.main .*\n +#\d+  to #\d+: the start of the thread\n +Incomplete", stack)


OWN, CALL = native("work", "libapp.so"), native("JavaCalls::call_helper", "libjvm.so")
ROOT = native("start_thread"), native("clone3")
JVM_ROOT = native("Thread::call_run", "libjvm.so"), native("thread_native_entry", "libjvm.so"), *ROOT


@pytest.mark.portable
@pytest.mark.parametrize(
    ("frames", "is_complete", "start"),
    [
        ((java(), CALL, *JVM_ROOT), False, 1),
        ((java(), CALL, CALL), False, None),
        ((java(), CALL, OWN, *ROOT), True, 3),
        ((OWN, native("VMThread::run", "libjvm.so"), *JVM_ROOT), True, 2),
        ((OWN, native("execute_native_thread_routine", "libstdc++.so.6"), *ROOT), True, 1),
        ((OWN, native("exit"), native("__libc_start_main"), native("_start", "java")), True, 2),
        ((native("read"), native("timer_helper_thread"), *ROOT), True, 2),
        ((OWN, native("start", "libapp.so"), *ROOT), True, 2),
        ((OWN, native(None), native(None)), True, 1),
        ((OWN, native(None), native(None)), False, None),
        ((OWN, native("msort_with_tmp"), native("qsort_r")), False, None),
    ],
)
def test_only_what_started_a_thread_is_called_its_start(frames, is_complete, start):
    runs = machinery(Thread(1, "t", is_complete, frames), None)
    found = [(at, end) for at, (end, words) in runs.items() if words == "the start of the thread"]
    assert found == ([] if start is None else [(start, len(frames))])
    assert all(end <= start for at, (end, _) in runs.items() if at != start)


@pytest.mark.portable
def test_a_doubtful_line_of_the_c_library_goes_with_its_mark_unless_the_answer_points_at_it():
    doubtful = {"file": "a.c", "line": 7, "inlines_unread": True}
    read = native("read", **doubtful)
    frames = read, native("work", "libapp.so", **doubtful), read, native("qsort", file="a.c", line=7)
    threads, marked = (Thread(1, "t", True, frames),), (True, True)

    def shown(folds, **more):
        lines = stack_text(threads, folds, **more).splitlines()[2:]
        return [("(a.c:7)" in line, "[line may be inlined]" in line) for line in lines]

    assert shown(False) == [marked, marked, marked, (True, False)]
    assert shown(True) == [(False, False), marked, (False, False), (True, False)]
    assert shown(True, crash=Crash(1, "SIGSEGV", address=8, frame=0))[:3] == [marked, marked, (False, False)]
    assert shown(True, crash=Crash(1, "SIGABRT", frame=0, blame=2))[:3] == [(False, False), marked, marked]


@pytest.mark.portable
def test_headings_and_notes_are_wrapped_only_in_explain(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    lock = Lock(Relation.PARKING, "java.util.concurrent.locks.ReentrantLock$NonfairSync", 0xFE991188, "owner")
    stop = {"stop": StopReason.UNKNOWN_CODE, "stop_detail": "a long reason " * 9 + "ends"}
    threads = tuple(Thread(at, f"request-{at}", False, (java(locks=(lock,)),), "WAITING", **stop) for at in range(200))
    wrapped, whole = stack_text(threads, True), stack_text(threads, False)
    assert max(map(len, wrapped.splitlines())) <= 100 and wrapped.split() == whole.split()
    assert [len(line) > 100 for line in whole.splitlines()] == [False, True, False, True, True]


@pytest.mark.portable
@pytest.mark.parametrize(
    "pair",
    ["#4 App.run", '"VM Thread" (tid 1537)', "tid 15", "f [line may be inlined]", "f (Native Method)", "at 0x10"],
)
def test_wrapping_keeps_a_pair_together(monkeypatch, pair):
    for name, value in (("COLUMNS", "60"), ("TERM", "xterm"), ("NO_COLOR", "")):
        monkeypatch.setenv(name, value)
    first, _, rest = pair.partition(" ")
    for style in (Style(False), Style(True)):
        painted = f"{first} {style.paint(Role.FAINT, rest)}" if first in ("#4", "f") else pair
        for room in range(30, 60):
            lines = list(style.wrapped("", f"{'x' * room} {painted} and so  on"))
            assert any(painted in line for line in lines) and len(re.sub("\x1b.*?m", "", lines[0])) <= 61
    assert len(list(Style().wrapped("", f"[{'many words ' * 20}]"))) > 1


@pytest.mark.portable
@pytest.mark.parametrize(
    ("missing", "verdict", "unseen"),
    [
        ((), "No hang: no deadlock, stall or contention among 1 thread at this moment", None),
        ((Examined.VIRTUAL_THREADS,), "No hang: ", "some unmounted virtual threads (a walk with --virtual says why)"),
        (
            (Examined.ALL_THREADS, Examined.VIRTUAL_THREADS),
            "Verdict: no deadlock or stall was found in the report's 1 thread, but it leaves the others out",
            "the threads that the report leaves out",
        ),
    ],
)
def test_no_hang_is_not_said_of_a_part_of_the_threads(monkeypatch, missing, verdict, unseen):
    monkeypatch.setenv("COLUMNS", "1000")
    examined = tuple(name for name in Examined if name not in missing)
    report = diagnose(Report((Thread(1, "t", True, ROOT),), source=Source.CORE, examined=examined))
    text = re.sub(" +", " ", "".join(explanation.render(report, Style())))
    assert text.startswith(verdict) and "1 threads" not in text
    assert re.findall("Unseen: .* cover (.*)", text) == ([unseen] if unseen else [])
