"""Which frames get their inlined functions: in the shell, in a slim core and in both debuggers."""

import json
import re

import pytest

from dbgplugin import walk_core
from dbgplugin.commands.pc import describe
from dbgplugin.inputs.cores import open_core
from dbgplugin.survey.session import Session
from tests.support.cli import core_report, jstack_walk
from tests.support.deaths import DEATHS, death
from tests.support.debuggers import in_debugger, report_in
from tests.support.matrix import wide
from tests.support.programs import build
from tests.support.tools import program, run


@pytest.fixture(scope="module")
def core():
    return death(25, "null")


def own_frames(report):
    frames = (frame for frame in report["threads"][0]["frames"] if frame.get("module") == "libdeaths.so")
    return [[(one["symbol"], one["file"], one["line"]) for one in (*f.get("inlines", ()), f)] for f in frames]


def test_the_shell_agrees_with_addr2line_and_a_slim_core_keeps_it(core, tmp_path):
    report = core_report(core.path)
    fault, words = report["threads"][0]["frames"][report["crash"]["frame"]], ("-i", "-f", "-s", "--output-style=JSON")
    answer = run(program("llvm-addr2line"), *words, "-e", build(DEATHS, 25) / "libdeaths.so", fault["module_offset"])
    rows = json.loads(answer.stdout)[0]["Symbol"]
    assert [place[1:] for place in own_frames(report)[0]] == [(row["FileName"], row["Line"]) for row in rows]
    assert [name for name, _, _ in own_frames(report)[0]][-2:] == ["store::first_size", "store::null_row"]
    assert "inlines_unread" not in fault

    text = jstack_walk("explain", core.path).stdout
    assert "native inlined    store::first_size (deaths.cpp:" in text
    assert set(re.findall(r"  native  .* in (\S+)\+0x\w+ \[line may be inlined]", text)) <= {"libc.so.6"}

    slim = tmp_path / "slim"
    jstack_walk("slim", core.path, "-o", slim)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dbgplugin.process.locate.File", lambda path: open("/gone"))  # noqa: SIM115 - it raises
        kept = [walk_core(slim, inlines=everywhere).threads for everywhere in (False, True)]
    assert kept == [walk_core(core.path, inlines=everywhere).threads for everywhere in (False, True)]


@pytest.mark.parametrize("is_large", [False, True])
def test_pc_shows_the_functions_that_addr2line_finds_inlined_there(core, is_large, monkeypatch):
    report = walk_core(core.path)
    fault, words = report.crashed_thread.frames[report.crash.frame], ("-i", "-f", "-s", "--output-style=JSON")
    library = build(DEATHS, 25) / "libdeaths.so"
    rows = json.loads(run(program("llvm-addr2line"), *words, "-e", library, hex(fault.module_offset)).stdout)
    if is_large:
        monkeypatch.setattr("dbgplugin.process.sources.CHEAP_DEBUG_INFO", 0)
    with open_core(str(core.path)) as target:
        first, *chain = describe(Session(target, target.search), fault.pc).splitlines()
    assert " is in store::null_row+" in first and "may be inlined" not in first
    places = [f"({row['FileName']}:{row['Line']})" for row in rows[0]["Symbol"]]
    assert [line.split()[-1] for line in chain] == places
    assert "store::first_size" in chain[-2] and chain[-1].startswith("  inlined into store::null_row (")


def test_a_large_library_is_read_for_the_crashed_thread_and_the_c_library_only_when_asked(core, monkeypatch):
    monkeypatch.setattr("dbgplugin.process.sources.CHEAP_DEBUG_INFO", 0)
    report = walk_core(core.path)
    assert report.crashed_thread.frames[report.crash.frame].inlines[-1].symbol == "store::first_size"
    assert {frame.module for thread in report.threads for frame in thread.frames if frame.inlines_unread} == {
        "libc.so.6"
    }
    frames = [frame for thread in walk_core(core.path, inlines=True).threads for frame in thread.frames]
    assert not any(frame.inlines_unread for frame in frames)
    assert any(frame.inlines for frame in frames if frame.module == "libc.so.6")


@pytest.mark.parametrize("name", ["gdb", *wide("lldb")])
def test_a_debugger_gives_the_same_and_its_own_inlined_frames_are_paired(name, core):
    walked, compared = in_debugger(name, "WALK --all --json", "WALK --thread main --compare", core=core)
    assert own_frames(report_in(walked)) == own_frames(core_report(core.path))
    assert not any("invented" in line and "store::" in line for line in compared.splitlines())
    if name == "gdb":  # lldb leaves out the frame that holds them, since a signal interrupted it
        (row,) = (line for line in compared.splitlines() if "native inlined" in line and "first_size" in line)
        assert "= agreed" in row and "first_size [inlined]" in row
