"""The main job, on bare cores of every long-term JDK, against the JVM's own thread dump and crash log."""

from functools import cache

import pytest

from tests.support.cli import core_report, frame_names, thread_named
from tests.support.cores import core
from tests.support.oracles import hs_err_fault, hs_err_frames, wrong_threads
from tests.support.tools import LTS_JDKS

pytestmark = pytest.mark.parametrize("version", LTS_JDKS)


@cache
def report_of(version, end):
    return core_report(core(version, end).path)


@pytest.mark.parametrize("end", ["jni", "unsafe", "gcore"])
def test_every_thread_is_whole_and_equals_the_thread_dump(version, end):
    report = report_of(version, end)
    assert wrong_threads(report, core(version, end).dump) == []
    assert [thread["name"] for thread in report["threads"] if not thread["complete"]] == []
    assert (report["crash"] is None) == (end == "gcore")
    assert report["jvm"]["version"].startswith("1.8." if version == 8 else str(version))


@pytest.mark.parametrize("end", ["jni", "gcore"])
def test_callbacks_have_their_c_frames_between_their_java_frames(version, end):
    names = frame_names(thread_named(report_of(version, end), "zoo-callback"))
    crossing = ["zoo_call_java", "Java_Zoo_throughC", "Zoo.throughC", "Zoo.fromC"]
    expected = ["zoo_block", "zoo_act", "Java_Zoo_inC", "Zoo.inC", "Zoo.fromC", *crossing, *crossing]
    assert [name for name in names if name in expected] == expected


def test_a_crash_in_c_runs_from_the_signal_frame_through_the_inlined_methods(version):
    report = report_of(version, "jni")
    thread, fault = report["threads"][0], report["crash"]["frame"]
    assert thread["name"] == "zoo-crash"
    in_c = ["<signal>", "zoo_fault", "zoo_act", "Java_Zoo_inC"]
    in_java = ["Zoo.inC", "Zoo.inner", "Zoo.middle", "Zoo.outer", "Zoo.warmThen"]
    assert frame_names(thread)[fault - 1 : fault + 8] == in_c + in_java


@pytest.mark.parametrize("end", ["jni", "unsafe"])
def test_the_crash_is_the_original_fault_in_the_crash_log(version, end):
    report, log = report_of(version, end), core(version, end).hs_err
    crash, frames = report["crash"], report["threads"][0]["frames"][report["crash"]["frame"] :]
    fault = hs_err_fault(log)
    assert (crash["signal"], crash["address"], frames[0]["pc"]) == (fault["signal"], fault["address"], fault["pc"])
    logged = hs_err_frames(log, "Java frames" if end == "jni" else "Native frames")
    walked = [frame["method"] for frame in frames if frame.get("method") and frame["kind"] != "inlined"]
    assert walked == [frame["method"] for frame in logged if "method" in frame]
