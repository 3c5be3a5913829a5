"""Deaths that look like something else get their true cause and reason, from a core, a slim core and a log."""

import re
import shutil
from itertools import product

import pytest

import dbgplugin
from tests.support.cli import jstack_walk
from tests.support.cores import write_core
from tests.support.crash_logs import crash_log
from tests.support.deaths import blamed
from tests.support.decoys import FIRST_PROCESS, decoy, decoy_log
from tests.support.matrix import wide
from tests.support.programs import SPECIMENS
from tests.support.tools import run

# The cause, the reason, whether a core proves it, and words that the answer must have.
WAYS = {
    "profiler": ("null-pointer", "in-signal-handler", True, "signal handler of libdecoys.so"),
    "call-trace": ("bad-address", "in-signal-handler", True, "libdecoys.so, under AsyncGetCallTrace"),
    "poll": ("bad-access", "limit", False, "polling page"),
    "rewritten": ("bad-call", "library-changed", True, "libguest.so was rewritten"),
    "emptied": ("truncated-file", "library-changed", False, "libguest.so was cut short"),
    "unloaded": ("bad-call", "library-changed", False, "was unloaded"),
    "weak": ("bad-call", "unbound-symbol", True, "libguest.so called guest_optional"),
    "patch": ("bad-address", "write-protected-code", False, "code of libdecoys.so"),
    "unmapped": ("bad-address", None, None, "which is unmapped"),
    "number": ("bad-call", None, None, "0x7777"),
    "shrunk": ("truncated-file", None, None, "index.dat"),
}
QUICK = [(25, "profiler"), (25, "rewritten"), (25, "poll"), (25, "unmapped")]


def answer(path):
    return "\n".join(jstack_walk("explain", path).stdout.partition("\n\n")[0].splitlines()[:12])


def reasons(report):
    return [(reason.kind, reason.certain) for reason in report.crash.reasons]


@pytest.mark.parametrize(
    ("version", "way"), [*QUICK, *wide(*(case for case in product((11, 17, 21, 25), WAYS) if case not in QUICK))]
)
def test_each_input_gives_the_cause_and_the_reason(tmp_path, version, way):
    kind, reason, is_proved, words = WAYS[way]
    core = decoy(tmp_path, way, version).path
    jstack_walk("slim", core, "-o", tmp_path / "slim")
    whole, slim, log = (dbgplugin.explain(path) for path in (core, tmp_path / "slim", tmp_path / "hs_err.log"))
    core.unlink()
    assert (whole.crash.cause.kind, reasons(whole)) == (kind, [(reason, is_proved)] if reason else [])
    assert (slim.crash.cause, slim.crash.reasons) == (whole.crash.cause, whole.crash.reasons)
    assert slim.crash.component == whole.crash.component
    assert log.crash.cause.kind == kind
    assert [one.kind for one in log.crash.reasons] == ([reason] if reason and way != "weak" else [])
    for path in (tmp_path / "slim", *([tmp_path / "hs_err.log"] if way != "weak" else [])):
        text = answer(path)
        assert words in text and "newest update" not in text
        assert ("Called by" in text) == (reason not in ("in-signal-handler", "limit"))
    if reason == "in-signal-handler":
        assert (blamed(whole).module, whole.crash.caller, log.crash.caller) == ("libdecoys.so", None, None)
    if way == "call-trace":
        assert whole.crash.component == log.crash.component == dbgplugin.Component("agent", "libdecoys.so")


def test_a_handler_is_known_without_its_library(tmp_path):
    log = tmp_path / "hs_err.log"
    log.write_text(decoy_log("profiler").read_text().replace("libdecoys", "libelsewhere").replace("libc.so", "libd.so"))
    assert reasons(dbgplugin.explain(log)) == [("in-signal-handler", False)]
    assert "Called by" not in answer(log)


def test_a_signal_from_outside_a_container_is_still_a_kill(tmp_path):
    text = decoy_log("patch").read_text()  # the instruction is a write to memory that is there
    (tmp_path / "log").write_text(re.sub("si_code: .*", "si_code: 0 (SI_USER), si_pid: 0, si_uid: 0", text))
    assert dbgplugin.explain(tmp_path / "log").crash.cause.kind == "killed"


def test_abort_in_a_first_process_leaves_a_log():
    path = decoy_log("give-up", wrapper=FIRST_PROCESS)
    assert re.search(r"SIG(SEGV|TRAP|ILL) .* pid=1,", path.read_text())
    crash = dbgplugin.explain(path).crash
    assert (crash.cause.kind, crash.cause.text, crash.reasons) == ("abort", "abort() was called", ())


@pytest.mark.wide
def test_a_first_process_keeps_its_assertion(tmp_path):
    report = dbgplugin.explain(decoy(tmp_path, "assert", wrapper=FIRST_PROCESS).path)
    assert report.crash.signal != "SIGABRT" and report.crash.cause.text.endswith("rows > 0")
    assert blamed(report).symbol == "check"


def test_a_cut_map_does_not_hide_a_truncated_file(tmp_path):
    text = decoy_log("shrunk").read_text()
    (tmp_path / "log").write_text(text[: text.index("Dynamic libraries:") + 200])
    cause = dbgplugin.explain(tmp_path / "log").crash.cause
    assert cause.kind == "truncated-file" and "index.dat" not in cause.text


def test_the_console_has_no_address():
    crash = dbgplugin.explain(crash_log(25, "null").with_name("threads.txt")).crash
    assert (crash.cause.kind, crash.reasons, crash.component.name) == ("bad-access", (), "libdeaths.so")


def test_musl_calls_a_symbol_that_it_could_not_bind(tmp_path):
    run("musl-gcc", "-shared", "-fPIC", "-Wl,-z,lazy", SPECIMENS / "guest.c", "-o", tmp_path / "libguest.so")
    run("musl-gcc", SPECIMENS / "host.c", "-o", tmp_path / "host")
    command = [str(tmp_path / "host"), str(tmp_path / "libguest.so"), "guest_rare"]
    (reason,) = dbgplugin.explain(write_core(command, tmp_path, "go", thread_dump=False).path).crash.reasons
    assert (reason.kind, reason.certain, reason.subject) == ("unbound-symbol", True, "guest_missing")


def test_triage_groups_by_reason(tmp_path):
    for way in ("rewritten", "emptied", "profiler", "number"):
        shutil.copy(decoy_log(way), tmp_path / f"{way}.log")
    groups = {group.signature: len(group.cores) for group in dbgplugin.triage([tmp_path]).groups}
    assert groups.pop("library-changed: libguest.so") == 2
    assert sorted(signature.split(" in ")[0] for signature in groups) == ["bad-call", "in-signal-handler: SIGSEGV"]
