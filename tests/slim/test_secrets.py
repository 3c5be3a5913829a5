"""A JVM full of markers dies, and no run of them is in its slim core or in any report."""

import io
import json
import re
import zlib
from functools import partial

import pytest

from dbgplugin.inputs.cores import open_core
from dbgplugin.model import host
from dbgplugin.model.debug_info import KeptFacts
from dbgplugin.model.errors import attempt
from dbgplugin.model.options import WalkOptions
from dbgplugin.process.process import Process
from dbgplugin.slim.data import DataFinder
from dbgplugin.slim.preview import Blanks, Preview
from dbgplugin.slim.shrink import shrink
from dbgplugin.survey.session import Session
from tests.support.cli import core_report, jstack_walk, thread_named
from tests.support.cores import write_core
from tests.support.deaths import DEATHS, FLAGS
from tests.support.live import started
from tests.support.matrix import wide
from tests.support.misuses import MISUSES, PITFALLS
from tests.support.programs import Program, java_command

SOURCES = "Secrets.java", "Deaths.java", "Endings.java", "secrets.cpp", "deaths.cpp", "endings.cpp"
SECRETS = Program(SOURCES, cflags=DEATHS.cflags)
MISTAKES = Program((*SOURCES, *MISUSES.sources, *PITFALLS.sources), cflags=DEATHS.cflags)
# Each run has a letter in hexadecimal, or some address in decimal would now and then pass for it.
MARKERS = {"environment": "Qz9~Jx7^", "property": "Kw8!Nq3#", "argument": "Zj6@Xk5&"}
ENVIRONMENT = {"SECRET": MARKERS["environment"] * 12}
RUN = 4  # characters
ABORT_ON_EXCEPTION = "-XX:+UnlockDiagnosticVMOptions", "-XX:AbortVMOnException=java.lang.IllegalMonitorStateException"


def command(version, *flags, program=SECRETS):
    program = program.with_arguments(MARKERS["argument"] * 40)
    return java_command(program, version, (f"-Dpassword={MARKERS['property'] * 40}", *FLAGS, *flags))


def leaks(content):
    """Each run as text, as a key with the top bits set, and as a number in hexadecimal."""
    found = set()
    for source, marker in MARKERS.items():
        for run in ((marker * 2)[at : at + RUN] for at in range(len(marker))):
            data = run.encode()
            forms = data, run.encode("utf-16-le"), bytes(byte | 0x80 for byte in data), data[::-1].hex().encode()
            found.update((source, form) for form in forms if form in content)
    return found


def assert_is_clean_and_explains_the_same(sample, folder, but_for=b""):
    with sample.path.open("rb") as whole:
        pieces = iter(lambda: whole.read(1 << 24), b"")
        present = {source for piece in pieces for source, marker in MARKERS.items() if marker.encode() in piece}
    assert present == set(MARKERS)
    assert jstack_walk("slim", sample.path, "-o", folder / "slim").stderr == ""
    assert leaks((folder / "slim").read_bytes().replace(but_for, b"")) == set()
    report = jstack_walk("explain", sample.path, "--json").stdout
    assert leaks(report.encode()) == set()
    expected = json.loads(report)
    if (expected["crash"] or {}).get("holder"):  # that takes the heap, which only explain reads
        expected["crash"] = json.loads(jstack_walk("core", sample.path, "--json").stdout)["crash"]
    assert json.loads(jstack_walk("explain", folder / "slim", "--json").stdout) == expected


def died(folder, version, order, *flags):
    return write_core(command(version, *flags), folder, order, env=ENVIRONMENT, thread_dump=False)


@pytest.fixture(scope="module")
def pointed_at(tmp_path_factory):
    sample = died(tmp_path_factory.mktemp("secrets"), 25, "Secrets die")
    yield sample
    sample.path.unlink()


def test_what_registers_point_at_stays_out(pointed_at, tmp_path):
    assert_is_clean_and_explains_the_same(pointed_at, tmp_path)


@pytest.mark.parametrize("can_fork", [True, *wide(False)])
def test_a_reader_that_takes_no_care_leaves_only_what_its_answer_depends_on(pointed_at, monkeypatch, can_fork):
    """It reads all that the registers point at, in every way, and answers with a checksum of one word of the key."""
    monkeypatch.setattr(host, "CAN_FORK", can_fork)
    survey = Session.survey
    with open_core(str(pointed_at.path)) as core:
        values = Session(core).survey(WalkOptions()).report.crash.registers.values()
        secrets = [value for value in values if leaks(attempt(partial(core.read, value, 8)) or b"")]
        key = next(value for value in secrets if core.read(value, 1)[0] >= 0x80 and value % 8 == 0)

        def careless(session, options):
            found, memory = survey(session, options), session.process.memory
            for value in secrets:
                memory.c_string(value)
                for at in range(value, value + 64, 4):
                    memory.u32(at), memory.u8(at + 1)
            return found.warned([str(zlib.crc32(memory.read(key + 128, 8)))])

        monkeypatch.setattr(Session, "survey", careless)
        shrink(core, file := io.BytesIO(), WalkOptions())
        needed = core.read(key + 128, 8)
    assert len(secrets) >= 5
    assert file.getvalue().count(needed) == 1
    assert leaks(file.getvalue().replace(needed, b"")) == set()


def test_filler_is_never_shown_as_a_value(pointed_at):
    with open_core(str(pointed_at.path)) as core:
        options = WalkOptions(locals=True, thread="interpreted")
        (stack,) = Session(core).survey(options).stacks
        (guard,) = (frame for frame in stack.frames if frame.site.method == "guard")
        preview = Preview(core, KeptFacts({}, needs_files=True, has_filler=True))
        fp = guard.registers.fp
        preview.blanks = Blanks(DataFinder(Process(core), None).find(fp, core.read(fp, 128)))
        (stack,) = Session(preview).survey(options).stacks
    (blanked,) = (frame for frame in stack.frames if frame.site.method == "guard")
    assert guard.locals["bits"] == int.from_bytes(MARKERS["environment"].encode(), "little")
    assert blanked.locals == {**guard.locals, "bits": "<unreadable>"}


@pytest.mark.wide
def test_locals_come_along_when_asked_but_what_registers_point_at_does_not(pointed_at, tmp_path):
    jstack_walk("slim", pointed_at.path, "--locals", "-o", tmp_path / "slim")
    shown = jstack_walk("core", tmp_path / "slim", "--locals").stdout
    assert ENVIRONMENT["SECRET"] in shown
    assert shown == jstack_walk("core", pointed_at.path, "--locals").stdout
    assert {source for source, _ in leaks((tmp_path / "slim").read_bytes())} == {"environment"}


def test_reports_have_none_even_with_the_crash_log(pointed_at, tmp_path):
    log = pointed_at.folder / "hs_err.log"
    assert leaks(log.read_bytes())
    texts = [jstack_walk("triage", pointed_at.folder, "--json", "--jobs", 1, "--html", tmp_path / "page").stdout]
    texts += (jstack_walk("explain", path, *form).stdout for path in (log.parent, log) for form in ([], ["--json"]))
    texts += (jstack_walk("core", pointed_at.path).stdout, (tmp_path / "page").read_text())
    assert [leaks(text.encode()) for text in texts] == [set()] * len(texts)


@pytest.mark.wide
def test_filler_is_never_shown_as_an_instruction(tmp_path):
    sample = died(tmp_path, 25, "Secrets jump")
    try:
        jstack_walk("slim", sample.path, "-o", tmp_path / "slim")
        before, after = (core_report(path)["crash"] for path in (sample.path, tmp_path / "slim"))
    finally:
        sample.path.unlink()
    assert leaks((tmp_path / "slim").read_bytes()) == set()
    assert before["instruction"] and after.get("instruction") is None and after["cause"] == before["cause"]


def test_a_register_that_holds_text_is_withheld_unless_locals_are_asked_for(tmp_path):
    sample = died(tmp_path, 25, "Secrets copy")
    try:
        assert_is_clean_and_explains_the_same(sample, tmp_path)
        plain, asked = (core_report(sample.path, *words)["crash"] for words in ([], ["--locals"]))
    finally:
        sample.path.unlink()
    assert any(leaks(asked["registers"][name].encode()) for name in plain["withheld"]) and "withheld" not in asked
    logged = jstack_walk("explain", tmp_path / "hs_err.log").stdout
    assert "<text, withheld>" in logged and leaks(logged.encode()) == set()


DEATH_WAYS = "null", "assert", "throw", "free", "smash", "call", "overflow", "mapped", "fatal", "heap"


@pytest.mark.parametrize(
    ("version", "order", "flags"),
    [
        (25, "Endings internal", (*ABORT_ON_EXCEPTION, "-XX:-UseSerialGC", "-XX:+UseG1GC")),
        *wide(*((version, "Endings internal", ABORT_ON_EXCEPTION) for version in (11, 17))),
        *wide(*((version, "Secrets die", ()) for version in (8, 11, 17, 21))),
        *wide(*((25, f"Deaths {way}", ()) for way in DEATH_WAYS)),
        *wide((8, "Deaths fatal", ()), (8, "Deaths heap", ()), (25, "abort", ()), (21, "gcore", ())),
        *wide((25, "Endings together", ()), (21, "Endings compiler", ())),
        *wide(
            *(
                (25, "Secrets die", ("-XX:-UseSerialGC", *flags))
                for flags in (["-XX:+UseZGC"], ["-XX:+UseShenandoahGC"], ["-XX:+UseCompactObjectHeaders"])
            )
        ),
    ],
    ids=lambda value: re.sub(r"\W+", "-", str(value))[-30:],
)
def test_no_death_leaves_a_run(version, order, flags, tmp_path):
    sample = died(tmp_path, version, order, *flags)
    try:
        assert_is_clean_and_explains_the_same(sample, tmp_path)
    finally:
        sample.path.unlink()


def test_a_crowd_of_like_threads_is_walked_whole_only_thrice_and_leaves_no_run(tmp_path, monkeypatch):
    sample, survey, walks = died(tmp_path, 25, "Secrets die", "-Dcrowd=300"), Session.survey, tmp_path / "walks"

    def counted(session, options):
        found = survey(session, options)
        with walks.open("a") as counts:  # trials are in other processes
            print(len(found.report.threads), file=counts)
        return found

    try:
        with monkeypatch.context() as patched, open_core(str(sample.path)) as core:
            patched.setattr(Session, "survey", counted)
            with (tmp_path / "slim").open("wb") as file:
                assert shrink(core, file, WalkOptions()) == []
        assert sum(int(count) > 300 for count in walks.read_text().split()) == 3
        assert leaks((tmp_path / "slim").read_bytes()) == set()
        for words in ["explain"], ["core", "--mode=dwarf"], ["core", "--thread=crowd-299"]:
            before, after = (jstack_walk(*words, path, "--json").stdout for path in (sample.path, tmp_path / "slim"))
            assert json.loads(after) == json.loads(before)
    finally:
        sample.path.unlink()


MISUSE_WAYS = "closed freed-buffer unmapped-buffer stale-local deleted-global wrong-env no-method not-a-handle"
PITFALL_WAYS = "zeroed no-flag hot-buffer narrow overrun-static field"


@pytest.mark.parametrize(
    "order",
    [
        "Misuses overrun",
        *wide(*(f"Misuses {way}" for way in MISUSE_WAYS.split()), *(f"Pitfalls {way}" for way in PITFALL_WAYS.split())),
    ],
)
def test_a_mistake_keeps_its_reason_and_leaves_no_run(order, tmp_path):
    words = command(25, "-XX:MaxDirectMemorySize=64m", program=MISTAKES)
    sample = write_core(words, tmp_path, order, env=ENVIRONMENT, thread_dump=False)
    try:
        assert_is_clean_and_explains_the_same(sample, tmp_path)
    finally:
        sample.path.unlink()
    assert json.loads(jstack_walk("explain", tmp_path / "slim", "--json").stdout)["crash"]["reasons"]
    assert b"record;customer" not in (tmp_path / "slim").read_bytes()  # its library has the text once


@pytest.mark.wide
def test_data_that_is_used_as_a_pointer_leaves_only_that_pointer(tmp_path):
    """The crash is at what a freed block held, which by then is a marker."""
    words = command(25, "-XX:MaxDirectMemorySize=64m", program=MISTAKES)
    sample = write_core(words, tmp_path, "Pitfalls race", env=ENVIRONMENT, thread_dump=False)
    try:
        registers = json.loads(jstack_walk("core", sample.path, "--json", "--locals").stdout)["crash"]["registers"]
        shown = {int(value, 16).to_bytes(8, "little") for value in registers.values()}
        assert_is_clean_and_explains_the_same(sample, tmp_path, but_for=next(filter(leaks, shown), b""))
    finally:
        sample.path.unlink()


@pytest.mark.parametrize("version", [25, *wide(8, 17)])
def test_a_live_jvm_leaves_no_run(version, tmp_path):
    with started(command(version), tmp_path, env=ENVIRONMENT) as jvm:
        jstack_walk("slim", "--pid", jvm.pid, "-o", tmp_path / "slim")
        assert leaks(jstack_walk("pid", jvm.pid, "--json").stdout.encode()) == set()
    assert leaks((tmp_path / "slim").read_bytes()) == set()
    report = json.loads(jstack_walk("core", tmp_path / "slim", "--json", "--strict").stdout)
    assert "Java_Secrets_hold" in str(thread_named(report, "native"))
