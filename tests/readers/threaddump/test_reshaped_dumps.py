"""Real dumps as people pass them on. One that is whole gives the same; one that is not gives that or a warning."""

import csv
import gzip
import html
import io
import json
import random
import re
import textwrap

import pytest

import dbgplugin
from dbgplugin.render.text import explanation
from dbgplugin.render.text.style import Style
from tests.support.dumps import dumps_of
from tests.support.matrix import wide

FORMS = ("quit", "locks", "bean", "ours", "file", "json")
CASES = [*((25, form) for form in FORMS), *wide(*((8, form) for form in FORMS[:4]))]
EXCEPTION = [
    "java.io.IOException: Broken pipe",
    "\tat com.example.Client.send(Client.java:12)",
    "\tat java.base/java.lang.Thread.run(Thread.java:1474)",
]


def each_line(shape):
    return lambda text: "".join(shape(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def as_csv(text):
    sheet = io.StringIO()
    csv.writer(sheet).writerows([("timestamp", "message"), *enumerate(text.splitlines(), 1767225600000)])
    return sheet.getvalue()


WHOLE = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "compressed": lambda text: gzip.compress(text.encode()),
    "spaces": lambda text: text.replace("\t", "    "),
    "no indent": each_line(lambda _, line: line.strip()),
    "double-spaced": each_line(lambda _, line: f"{line}\n"),
    "quoted": each_line(lambda _, line: f"> {line}"),
    "kubernetes": each_line(lambda n, line: f"2026-01-02T03:04:05.{n:09}Z stdout F {line}"),
    "journal": each_line(lambda n, line: f"Jan 02 03:04:{n // 60:02} host java[812]: {line}"),
    "rsyslog": each_line(lambda _, line: "Jan 02 03:04:05 host java[812]: " + re.sub("\t(?=at |- )", "#011", line)),
    "replicas": each_line(lambda n, line: f"app-1  | {line}\napp-2  | Served request {n}"),
    "docker": each_line(lambda _, line: json.dumps({"log": f"{line}\n", "stream": "stdout"})),
    "csv": as_csv,
    "page": lambda text: f"<html><pre>{html.escape(text)}</pre></html>",
    "markdown": lambda text: re.sub(r"([#_*\[\]<>])", r"\\\1", text),
    "in a log": lambda text: "\n".join(['user "bob" id=5 logged in', *EXCEPTION, text, "Served", *EXCEPTION, ""]),
}


def summary(report):
    findings = [(one.kind, one.tids, one.java_ids, one.virtual_ids, one.culprit) for one in report.findings]
    return findings, [(place.text, place.count) for place in report.places]


def explained(text, folder):
    path = folder / "dump"
    path.unlink(missing_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    report = dbgplugin.explain(path)
    assert "".join(explanation.render(report, Style()))
    return report


@pytest.mark.parametrize("version, form", [*((25, form) for form in FORMS), *wide((8, "quit"), (8, "locks"))])
def test_a_whole_dump_gives_the_same_report(version, form, tmp_path):
    clean = dbgplugin.explain(dumps_of(version) / form)
    for name, shape in WHOLE.items():
        report = explained(shape((dumps_of(version) / form).read_text()), tmp_path)
        assert (summary(report), report.warnings, report.jvm) == (summary(clean), (), clean.jvm), name
        assert report.threads == clean.threads, name


def test_a_death_after_a_dump_is_not_lost(tmp_path):
    dump = (dumps_of(25) / "quit").read_text()
    report = explained(f"{dump}\nfree(): invalid pointer\nAborted (core dumped)\n", tmp_path)
    assert summary(report) == summary(explained(dump, tmp_path))
    (warning,) = report.warnings
    assert "also tells of a death" in warning and "free(): invalid pointer" in warning
    assert explained(f"{dump}\nJob 'nightly' failed.\n", tmp_path).warnings == ()


@pytest.mark.parametrize("order", [sorted, reversed])
def test_json_that_another_tool_has_rewritten(order, tmp_path):
    document = json.loads((dumps_of(25) / "json").read_text(), object_pairs_hook=lambda pairs: dict(order(pairs)))
    assert explained(json.dumps(document), tmp_path) == dbgplugin.explain(dumps_of(25) / "json")


def within_a_stack(text, chance):
    """Not every form shows a cut between two threads."""
    frame = chance.choice(list(re.finditer(r"\S+\.java:\d+\)(?=.*\n.*\()", text)))
    return chance.randrange(*frame.span())


def cut(text, chance):
    return text[: within_a_stack(text, chance)]


def beheaded(text, chance):
    return text[within_a_stack(text, chance) :]


def wrapped(text, chance):
    width = chance.randrange(60, 130)
    return each_line(lambda _, line: "\n".join(textwrap.wrap(line, width)))(text)


def folded(text, chance):
    width = chance.randrange(60, 130)
    return each_line(lambda _, line: "\n".join(line[at : at + width] for at in range(0, len(line), width)))(text)


def chopped(text, chance):
    width = chance.randrange(50, 130)
    return each_line(lambda _, line: line[:width])(text)


def interleaved(text, chance):
    lines = text.split("\n")
    for _ in range(20):
        other = chance.choice([["12:00:01 INFO Served a request"], EXCEPTION, ["[3.1s][info][gc] Pause Young"]])
        at = chance.randrange(len(lines))
        lines[at:at] = other
    return "\n".join(lines)


def written_into(text, chance):
    for _ in range(10):
        at = chance.randrange(len(text))
        text = f"{text[:at]}12:00:01 INFO Served a request\n{text[at:]}"
    return text


@pytest.mark.parametrize("version, form", CASES)
@pytest.mark.parametrize("rounds", [3, *wide(60)])
def test_a_damaged_dump_gives_the_same_findings_or_a_warning(version, form, rounds, tmp_path):
    text, clean = (dumps_of(version) / form).read_text(), dbgplugin.explain(dumps_of(version) / form)
    for damage in (cut, beheaded, wrapped, folded, chopped, interleaved, written_into):
        for seed in range(rounds):
            chance = random.Random(seed)
            shape = WHOLE[chance.choice(["spaces", "quoted", "kubernetes"])]
            damaged = damage(shape(text), chance) if damage is cut else shape(damage(text, chance))
            try:
                report = explained(damaged, tmp_path)
            except dbgplugin.InputError:
                assert damage in (cut, beheaded) or form == "json", (damage.__name__, seed)
                continue
            assert report.warnings or summary(report)[0] == summary(clean)[0], (damage.__name__, seed)
            assert set(report.deadlocks) <= set(clean.deadlocks) or damage is written_into, (damage.__name__, seed)


@pytest.mark.parametrize("damage", [wrapped, folded])
def test_wrapped_lines_are_joined(damage, tmp_path):
    report = explained(damage((dumps_of(25) / "locks").read_text(), random.Random(1)), tmp_path)
    assert summary(report) == summary(dbgplugin.explain(dumps_of(25) / "locks"))
