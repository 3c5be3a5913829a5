"""The public Python API. test_promises.py holds it against the last release."""

import dataclasses
import json
import random
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

import dbgplugin
from dbgplugin.model import footprint
from dbgplugin.model import report as definition
from tests.support.cache import CHECKOUT
from tests.support.cli import jstack_walk
from tests.support.cores import core
from tests.support.oracles import dumped_calls, plain
from tests.support.reports import crash_report, java, native, save
from tests.support.tools import run

FUNCTIONS = ("walk_core", "explain", "examine_memory", "read_report", "triage")


@pytest.mark.portable
def test_the_surface():
    manual = (CHECKOUT / "docs/python-api.md").read_text(encoding="utf-8")
    records = {
        name for name, record in (vars(definition) | vars(footprint)).items() if dataclasses.is_dataclass(record)
    }
    assert sorted(dbgplugin.__all__) == sorted([*records, *FUNCTIONS, "InputError"])
    assert [name for name in dbgplugin.__all__ if f"`{name}" not in manual] == []
    assert all(getattr(dbgplugin, name).__dataclass_params__.frozen for name in records)


@pytest.mark.portable
def test_importing_the_package_imports_nothing_else_of_it():
    script = "import sys, dbgplugin; print(*sorted(name for name in sys.modules if name.startswith('dbgplugin')))"
    assert run(sys.executable, "-c", script).stdout.strip() == "dbgplugin dbgplugin.imports"


def test_threads_and_frames_equal_the_jvms_dump():
    report = dbgplugin.walk_core(core(21).path)
    threads = {thread.name: thread for thread in report.threads}
    for name, calls in dumped_calls(core(21).dump).items():
        if name.startswith("zoo-"):
            assert [(plain(f.class_name), f.method, f.line) for f in threads[name].frames if f.method] == calls
    assert report.crashed_thread.frames[report.crash.frame].name == "zoo_fault"
    assert (report.crash.signal, report.crash.address) == ("SIGSEGV", 0)
    assert [sorted(cycle) for cycle in report.deadlocks] == [["zoo-deadlock-a", "zoo-deadlock-b"]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"locals": True}, "--locals"),
        ({"thread": "zoo-callback", "mode": "vm", "max_depth": 8}, "--thread zoo-callback --mode vm --max-depth 8"),
    ],
)
def test_a_walk_equals_its_saved_report(tmp_path, options, words):
    path = core(21, "unsafe").path
    (tmp_path / "report").write_text(jstack_walk("core", path, "--json", *words.split()).stdout)
    assert dbgplugin.walk_core(path, **options) == dbgplugin.read_report(tmp_path / "report")


def test_any_executor_gives_the_same_groups(tmp_path):
    paths = [core(17).path, core(25).path, core(25, "unsafe").path, tmp_path / "absent"]
    alone = dbgplugin.triage(paths)
    assert ([len(group.cores) for group in alone.groups], len(alone.failed)) == ([2, 1], 1)
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(2, get_context("spawn"))):
        with executor:
            assert dbgplugin.triage(reversed(paths), executor=executor) == alone
            assert executor.submit(abs, -1).result() == 1


@pytest.mark.portable
def test_bad_input_raises_input_error(tmp_path):
    for call in (dbgplugin.walk_core, dbgplugin.read_report):
        for path in (tmp_path, tmp_path / "absent", __file__):
            with pytest.raises(dbgplugin.InputError) as raised:
                call(path)
            assert raised.value.cause and raised.value.next_step
    with pytest.raises(dbgplugin.InputError, match="no mode"):
        dbgplugin.walk_core(__file__, mode="fast")


@pytest.mark.portable
def test_any_value_anywhere_in_a_saved_report_gives_a_group_or_a_clear_failure(tmp_path):
    chance = random.Random(7)
    values = [None, True, -1, 10**30, 1.5, "", "0x", "-0x5", "(<", [], [[]], {}, {"pc": "0x1", "via": 1}]

    def slots(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], (dict, list)):
                yield from slots(node[key])

    reports = [json.loads(json.dumps(crash_report(native("f"), java("App.main")))) for _ in range(400)]
    for report in reports:
        node, key = chance.choice(list(slots(report)))
        node[key] = chance.choice(values)
    save(tmp_path, *reports)
    result = json.loads(jstack_walk("triage", tmp_path, "--json", "--jobs", 1, "--html", tmp_path / "page.html").stdout)
    assert result["groups"] and result["failed"]
    assert [failure for failure in result["failed"] if "please report" in failure["error"]] == []
