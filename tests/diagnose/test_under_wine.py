"""Windows' own deaths, each of a real JVM under Wine: in its log, and in a minidump that is read without the log."""

import re
import shutil

import pytest

import dbgplugin
from tests.support import windows
from tests.support.deaths import blamed
from tests.support.matrix import wide
from tests.support.programs import Program

ENDINGS = Program(("Endings.java", "windows_endings.cpp"))
ROW = "row 41 is past the end"
# By way: the kind, and a pattern for the cause.
FAULTS = {
    "null_read": ("null-pointer", r"^A read went through a null pointer, at offset 24"),
    "null_write": ("null-pointer", r"^A write went through a null pointer, at offset 24"),
    "null_to_jni": ("null-pointer", "^A read"),
    "null_in_system": ("null-pointer", "at offset 24"),
    "unmapped": ("bad-address", "^A read went to the bad address 0x123456780000"),
    "library_data": ("bad-address", r"^A write .* windows_endings\.dll"),
    "no_address": ("bad-address", "the pointer 0x4141414141414141"),
    "guard_page": ("bad-address", "^A read .* in a guard page"),
    "call_null": ("bad-call", "null function pointer"),
    "call_data": ("bad-call", "went to 0x"),
    "divide": ("arithmetic", "integer division by zero"),
    "illegal": ("illegal-instruction", "illegal instruction"),
    "overflow": ("stack-overflow", "overflowed"),
    "heap_corruption": ("heap-corruption", "corrupt"),
    "in_page": ("in-page-error", "could not read in a page"),
    "own_code": ("uncaught-exception", "exception 0xe0001234$"),
}
FAIL_FAST = {"fast_abort": (7, "abort"), "fast_cookie": (2, "stack-smashing"), "fast_argument": (5, "abort")}


def ending(way, minidump=None):
    """The deaths that the JVM's handler never sees are watched from outside."""
    is_watched = way.startswith("fast_")
    order = f"{way} {2 if minidump == 'full' else 0}" if is_watched else way
    env = {"MSVCP": windows.windows_path(windows.jdk().parents[1] / "bin/msvcp140.dll")}
    options = {"minidump": minidump, "thread_dump": False, "has_log": not is_watched, "env": env}
    return windows.crash(end=order, specimen=ENDINGS, **options)


def explained(path, folder):
    shutil.copy(path, folder)
    report = dbgplugin.explain(folder / path.name, lib_paths=[windows.linux_path("C:/windows/system32")])
    (folder / path.name).unlink()
    return report


@pytest.mark.parametrize("way", wide(*FAULTS))
def test_a_log_and_a_minidump_agree(way, tmp_path):
    crash, (kind, words) = ending(way, "stacks"), FAULTS[way]
    logged, dumped = (explained(path, tmp_path) for path in (crash.log, crash.path))
    for report in (logged, dumped):
        assert (report.crash.cause.kind, blamed(report).symbol) == (kind, way)
        assert re.search(words, report.crash.cause.text)
    facts = [(one.crash.signal, one.crash.address, one.crash.evidence.access) for one in (logged, dumped)]
    assert facts[0] == facts[1]
    assert ("overflow recursed at least 1,000 calls" in dumped.crash.cause.text) == (way == "overflow")
    assert logged.crash.evidence.agents == ("small_dump.dll",)


@pytest.mark.parametrize("way", wide(*FAIL_FAST))
def test_fail_fast(way, tmp_path):
    crash = ending(way, "stacks")
    report = explained(crash.path, tmp_path)
    assert (report.crash.evidence.fail_fast, report.crash.cause.kind) == FAIL_FAST[way]
    assert (blamed(report).symbol, crash.log.exists()) == (way, False)


@pytest.mark.parametrize(
    ("way", "thrown"), [("msvc_throw", "std::out_of_range"), *wide(("msvc_bad_alloc", "std::bad_alloc"))]
)
def test_a_logs_exception_has_its_type_in_the_dll(way, thrown):
    crash = dbgplugin.explain(ending(way).log).crash
    assert (crash.cause.kind, crash.evidence.exception, crash.evidence.message) == ("uncaught-exception", thrown, None)


@pytest.mark.parametrize(
    ("way", "thrower"),
    wide(("msvc_throw", "msvc_throw"), ("mingw_throw", "mingw_throw"), ("fast_terminate", "msvc_throw")),
)
def test_a_full_minidump_has_the_exceptions_text(way, thrower, tmp_path):
    crash = ending(way, "full")
    report = explained(crash.path, tmp_path)
    shutil.rmtree(crash.folder)
    assert report.crash.cause.text == f"A C++ exception of type std::out_of_range was not caught: {ROW}"
    assert thrower in [frame.symbol for frame in report.crashed_thread.frames[report.crash.blame :]]


@pytest.mark.wide
def test_a_breakpoint_is_not_the_jvms_error(tmp_path):
    crash = ending("breakpoint", "full")
    assert "Internal Error" in crash.hs_err
    reports = [explained(path, tmp_path) for path in (crash.log, crash.path)]
    shutil.rmtree(crash.folder)
    for report in reports:
        assert (report.crash.cause.kind, report.crash.component.kind) == ("illegal-instruction", "library")


@pytest.mark.wide
def test_a_start_up_without_memory():
    crash = dbgplugin.explain(windows.crash(end=None, flags=["-Xms20000g", "-Xmx20000g"]).log).crash
    assert (crash.cause.kind, crash.blame, crash.component.name) == ("out-of-memory", None, "jvm.dll")
    assert [(reason.subject, reason.certain) for reason in crash.reasons] == [("page-file", True)]
