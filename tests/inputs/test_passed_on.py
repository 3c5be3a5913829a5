"""A log as people pass it on gives the same crash, or a message that names the cause."""

import gzip
import json
import lzma
import random
import re
import resource
from itertools import cycle, zip_longest

import pytest

import dbgplugin
from dbgplugin.formats.streams import PIECE
from dbgplugin.inputs.logs import MAX_LOGS_IN_TEXT
from dbgplugin.inputs.saved import MAX_REPORT_SIZE
from dbgplugin.inputs.text import MAX_TEXT_SIZE
from dbgplugin.render.json import json_report
from tests.support.cli import jstack_walk
from tests.support.cores import core
from tests.support.crash_logs import COLLECTOR, MACOS, MADE_UP, explained, names
from tests.support.shapes import as_json_lines


def behind(prefix):
    return lambda text: "".join(f"{prefix(number)}{line}\n" for number, line in enumerate(text.splitlines()))


def among_other_output(text):
    lines = behind(lambda n: "shop-1  | ")(text).splitlines()
    return "".join(f"{line}\ndb-1    | checkpoint {number}\n" for number, line in enumerate(lines))


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode(), 1),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "markdown": lambda text: f"## It crashed\n\nSee pid=4:\n\n```text\n{text}```\n\nC code is involved, I think.\n",
    "indented": behind(lambda n: "    "),
    "quoted": behind(lambda n: "> "),
    "numbered": behind(lambda n: f"{n + 1:6}\t"),
    "docker": behind(lambda n: f"2026-03-01T10:15:{n // 100:02}.{n * 7919:09}Z "),
    "kubernetes": behind(lambda n: f"2026-03-01T10:15:30.{n * 31}+01:00 std{'err' if n % 9 else 'out'} F "),
    "journal": behind(lambda n: f"Mar 01 10:15:{n // 100:02} web-3 java[812]: "),
    "traced": behind(lambda n: f"[{n * 2654435761 % (1 << 32):08x}] "),
    "mid-line": lambda text: text.replace("#  SIGSEGV", "Progress: 40%#  SIGSEGV") + "Progress: 41%\n",
    "coloured": behind(lambda n: "\x1b[36mshop_1 |\x1b[0m "),
    "json": as_json_lines,
    "one-json-string": lambda text: json.dumps({"level": "error", "message": text}) + "\n",
    "compose": among_other_output,
    "after-other-json": lambda text: 'INFO received {"schema": 1, "id": 4}\n' + text,
    "three-zeros": lambda text: "\0\0\0" + text,
    "rotated": lambda text: "\0" * 600_000 + text,
    "uptime": behind(lambda n: f"[{9999.9 + n * 0.004:12.6f}] host java[812]: "),
    "milliseconds": behind(lambda n: f"{4711 + n // 300} [pump-1] INFO jvm - "),
    "midnight": behind(lambda n: "Feb 28 23:59:59 web java[8]: " if n < 30 else "Mar  1 00:00:00 web java[8]: "),
    "mid-line-behind-a-prefix": lambda text: behind(lambda n: "app-1 | ")(text.replace("#  SIGSEGV", "40%#  SIGSEGV")),
    "across-pieces": lambda text: "x" * (PIECE - 150) + "\n" + behind(lambda n: "app-1 | ")(text),
    "power-cut": lambda text: text + "\0" * 4096,
    "after-the-console": lambda text: text.partition("\n\n")[0] + "\n$ cat hs_err.log\n" + text,
}


@pytest.fixture(scope="module")
def real():
    return core(17).hs_err


@pytest.fixture(scope="module")
def expected():
    return dbgplugin.explain(core(17).folder / "hs_err.log")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_report(form, read, real, expected):
    assert read(FORMS[form](real)) == expected


def test_standard_input(real, expected):
    assert explained("-", input=real) == json.loads("".join(json_report.render(expected)))
    assert "1 crash log in 1 group" in jstack_walk("triage", "-", input=real).stdout
    assert "standard input is empty" in jstack_walk("explain", "-", input="", status=2).stderr


def test_the_console_has_the_fault_and_says_that_there_is_more(expected):
    report = dbgplugin.explain(core(17).folder / "threads.txt")
    assert (report.crash.signal, report.crash.tid, report.pid) == ("SIGSEGV", expected.crash.tid, expected.pid)
    assert (names(report), report.crash.address) == (["zoo_fault"], None)
    assert "only the top of a crash log" in report.warnings[0]


def test_a_container_that_restarted_has_several_crashes(tmp_path, read):
    report = read(FORMS["docker"](f"{MACOS}Starting\n{COLLECTOR}Starting\n"))
    assert (report.crash.signal, "last of 2 crashes" in report.warnings[0]) == ("SIGSEGV", True)
    assert dbgplugin.explain(tmp_path / "log#1").crash.signal == "SIGFPE"
    groups = dbgplugin.triage([tmp_path]).groups
    assert sorted(group.cores for group in groups) == [(f"{tmp_path}/log#1",), (f"{tmp_path}/log#2",)]


WRITERS = {
    "compose": lambda who, n, line: f"app-{who}  | {line}",
    "compose-with-times": lambda who, n, line: f"app_{who}  | 2026-03-01T10:15:30.{n * 31 + who}Z {line}",
    "journal": lambda who, n, line: f"Mar 01 10:15:{n // 100:02} web java[81{who}]: {line}",
    "kubectl": lambda who, n, line: f"[pod/shop-7d9f8b6c5-{['x2k4p', '9qz1m'][who]}/app] {line}",
    "address": lambda who, n, line: f"10.0.0.{who}:8080 {line}",
    "rank": lambda who, n, line: f"{who}: {line}",
    "journal-json": lambda who, n, line: json.dumps({"_PID": f"81{who}", "__CURSOR": f"s={n}", "MESSAGE": line}),
    "fluentd": lambda who, n, line: json.dumps({"log": line, "kubernetes": {"pod_name": f"shop-{who}"}}),
}


def interleaved(writer, first, second, lag):
    pairs = enumerate(zip_longest(first.splitlines(), [None] * lag + second.splitlines()))
    return "".join(
        f"{writer(who, n, line)}\n" for n, pair in pairs for who, line in enumerate(pair) if line is not None
    )


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("lag", [0, 9])
def test_two_replicas_that_crash_together_are_kept_apart(writer, lag, read, real, expected, tmp_path):
    other = read(COLLECTOR)
    read(interleaved(WRITERS[writer], real, COLLECTOR, lag))
    assert [dbgplugin.explain(tmp_path / f"log#{number}") for number in (1, 2)] == [expected, other]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_console_excerpt_takes_nothing_from_another_replica(writer, read, real):
    top, rest = real.partition("\n\n")[0] + "\n", COLLECTOR[COLLECTOR.index("# JRE version") :]
    assert read(interleaved(WRITERS[writer], top, rest, 2)) == read(top)


@pytest.mark.parametrize("writer", WRITERS)
def test_replicas_may_take_turns_of_any_length(writer, read, real, expected, tmp_path):
    chance, lines = random.Random(writer), []
    left = [real.splitlines(), real.replace("pid=", "pid=9").replace("zoo-crash", "other").splitlines()]
    for who in cycle((0, 1)):
        count = chance.choice([4, 5, 30, 300])
        lines += [WRITERS[writer](who, len(lines) + at, line) for at, line in enumerate(left[who][:count])]
        del left[who][:count]
        if not any(left):
            break
    assert read("\n".join(lines) + "\n").crashed_thread.name == "other"
    assert dbgplugin.explain(tmp_path / "log#1") == expected


def test_logs_that_are_mixed_with_no_name_on_their_lines_are_not_spliced(read):
    report = read(interleaved(lambda who, n, line: line, MACOS, COLLECTOR, 1))
    assert (report.crash.signal, report.crash.address, len(report.threads)) == ("SIGSEGV", None, 1)
    assert [frame.name for frame in report.threads[0].frames if frame.symbol or frame.method] == []
    assert "two crash logs are mixed" in report.warnings[1]


def test_another_thread_may_interrupt_the_first_lines(read, real, expected):
    text = real.replace("(0xb) at", "(0xb)[thread 7 also had an error]\n at")
    report = read(
        "[thread 6 also had an error]\n" + text.replace("\nsiginfo", "\nsig[thread 8 also had an error]\ninfo")
    )
    assert (report.crash, sorted(crash.tid for crash in report.other_crashes)) == (expected.crash, [6, 7, 8])


def within_memory(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (size, size))}


def test_memory_follows_the_log_and_not_the_text_around_it(tmp_path, real):
    noise = gzip.compress(("\N{PILE OF POO} served a request at 0x7f0012345678" + "." * 200 + "\n").encode() * 4000, 1)
    cut = real[: real.index("Dynamic libraries")]
    (tmp_path / "log").write_bytes(noise * 30 + gzip.compress(cut.encode()) + noise * 30)
    (tmp_path / "alone").write_text(cut)
    report = explained(tmp_path / "log", **within_memory(250 << 20))
    assert report["crash"] == explained(tmp_path / "alone")["crash"]


def test_a_compressed_report_past_the_limit_is_refused_in_little_memory(tmp_path):
    start, spaces = b'{"schema": 1, "threads": [', gzip.compress(b" " * (16 << 20), 1)
    claiming = (gzip.compress(start) + spaces)[:-4] + (MAX_REPORT_SIZE + 1).to_bytes(4, "little")
    (tmp_path / "report").write_bytes(claiming[:-8] + bytes(3 << 20) + claiming[-8:])
    done = jstack_walk("explain", tmp_path / "report", status=2, **within_memory(250 << 20))
    assert "is larger than 2 GiB" in done.stderr


def test_a_report_is_unwrapped_as_a_log_is(read, expected):
    text = "".join(json_report.render(expected))
    shuffled = json.dumps(json.loads(text), sort_keys=True, indent=2)
    for form in ("three-zeros", "powershell", "markdown", "journal", "compose", "coloured"):
        assert read(FORMS[form](text)) == expected, form
    assert read(shuffled) == expected


def test_what_is_no_log_is_refused_with_its_cause(read, real, tmp_path):
    many = "".join(f"#  SIGSEGV (0xb) at pc=0x1, pid={pid}, tid=2\n" for pid in range(MAX_LOGS_IN_TEXT + 1))
    causes = {
        real.partition("P R O C E S S")[2]: "neither its error nor a frame",
        "Starting\nStopped\n": "is not a core, a crash log, a thread dump or any",
        gzip.compress(real.encode())[:30]: "is a truncated gzip file",
        many: "more than 10,000 crash logs",
    }
    for content, cause in causes.items():
        with pytest.raises(dbgplugin.InputError, match=cause):
            read(content)
    with open(tmp_path / "log", "ab") as file:
        file.truncate(MAX_TEXT_SIZE + 1)
    with pytest.raises(dbgplugin.InputError, match="more than 256 MiB of text"):
        dbgplugin.explain(tmp_path / "log")


@pytest.mark.parametrize("sample", range(len(MADE_UP) + 1))
def test_a_log_cut_anywhere_says_less_but_nothing_else(sample, read, real):
    text = (*MADE_UP, real)[sample]
    whole, chance = read(text), random.Random(sample)
    start, end = re.search(r"tid=\d+\s", text).end(), text.index("P R O C E S S")
    for _ in range(40):
        report = read(text[: chance.randrange(start, min(end, start + chance.choice([3000, 12_000])))])
        crash, frames = report.crash, report.threads[0].frames
        assert (crash.tid, crash.signal) == (whole.crash.tid, whole.crash.signal)
        assert crash.address in (None, whole.crash.address) and crash.code in (None, whole.crash.code)
        assert crash.cause.kind in ("bad-access", "unknown", whole.crash.cause.kind)
        assert re.search("cut short|only the top", report.warnings[0])
        remaining = iter(whole.threads[0].frames)
        for frame in frames:
            assert any(
                frame.pc in (0, other.pc) and frame.method == other.method and frame.symbol in (None, other.symbol)
                for other in remaining
            ), frame


def test_a_mangled_log_gives_a_report_or_a_refusal(read, real):
    chance, reports = random.Random(7), 0
    for _ in range(120):
        lines = chance.choice([*MADE_UP, real[:14_000]]).splitlines()
        for _ in range(chance.randrange(1, 12)):
            at, other = chance.randrange(len(lines)), chance.choice(lines)
            cut, digits = chance.randrange(len(lines[at]) + 1), "9" * chance.choice([0, 1, 30])
            lines[at] = chance.choice(
                [other, lines[at][:cut], lines[at][cut:] + other, re.sub(r"\d+", digits, lines[at])]
            )
        try:
            report = read("\n".join(lines))
        except dbgplugin.InputError:
            continue
        reports += 1
        assert report.crash.blame is None or report.threads[0].frames[report.crash.blame]
        assert json.loads("".join(json_report.render(report)))["source"] == "crash-log"
    assert reports > 80
