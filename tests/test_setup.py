"""The scripts and workflow that set a machine up, and the tests' own ways of getting and judging cores."""

import re
import sys

import pytest

from tests.support import cores
from tests.support.cache import CHECKOUT
from tests.support.cli import core_report, frame_names
from tests.support.foreign_jdks import CPUS
from tests.support.oracles import wrong_threads
from tests.support.programs import ZOO, java_command
from tests.support.tools import actionlint, program, run
from tests.wide_slice import in_order, outcome_of, run_slice

SCRIPTS = "scripts/setup.sh", "scripts/demo", "scripts/test", "scripts/benchmark", ".ci/run"


@pytest.mark.portable
def test_the_demo_shows_one_stack_through_both_crossings():
    text = run(CHECKOUT / "scripts/demo", timeout=900).stdout
    order = "read_balance Java_Ledger_balanceOf Ledger.balanceOf Ledger.lookUp Ledger.post Ledger.onEntry"
    order += " Java_Ledger_forEachEntry Ledger.forEachEntry Ledger.audit Ledger.main"
    assert re.search(".*".join(map(re.escape, order.split())), text, re.DOTALL), text
    assert re.search(r"Cause: .*null pointer.*\nBlame: .*read_balance.*inlined", text, re.DOTALL), text
    assert ("lldb" if sys.platform == "darwin" else "gdb") in text


@pytest.mark.portable
def test_the_workflow_passes_actionlint():
    assert run(actionlint(), *CHECKOUT.glob(".github/workflows/*.yml"), cwd=CHECKOUT).stdout == ""


def test_the_scripts_pass_shellcheck():
    assert run(program("shellcheck"), "--external-sources", *SCRIPTS, cwd=CHECKOUT).stdout == ""


@pytest.mark.parametrize(
    ("manager", "purpose", "expected"),
    [("apt-get", "demo", "first second"), ("apt-get", "test", "first second older"), ("dnf", "test", "one two three")],
)
def test_only_what_is_missing_is_installed(tmp_path, manager, purpose, expected):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("env", "grep", "uname"):
        (tools / name).symlink_to(program(name))
    stand_ins = {
        manager: 'echo "$@" >>asked',
        "apt-cache": '[ "$2" = newer ] || echo "Candidate: 1"',
        "id": "echo 1000",
        "sudo": 'exec "$@"',
        "versioned-19": "",
    }
    for name, script in stand_ins.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/system-packages.txt").write_text(
        "# for command debian fedora\n"
        "demo absent first,second one\n"
        "demo absent|versioned unwanted unwanted\n"
        "test /bin/s* unwanted unwanted\n"
        "test /absent newer|older two\n"
        "test absent - three\n"
    )
    script = f'set -euo pipefail; source "$0"; install_system_tools {purpose}'
    run(program("bash"), "-c", script, CHECKOUT / SCRIPTS[0], cwd=tmp_path, env={"PATH": str(tools)})
    asked = (tmp_path / "asked").read_text().splitlines()[-1].partition(" install ")[2]
    assert asked.removeprefix("--no-install-recommends ") == expected


def test_a_slice_can_install_whatever_only_wide_tests_need():
    rows = re.findall(r"^(\w+) +(\S+)", (CHECKOUT / "scripts/system-packages.txt").read_text(), re.MULTILINE)
    assert [command for purpose, command in rows if purpose == "all" and {*"/|"} & {*command}] == []
    needed = {cpu.machine.command[0] for cpu in CPUS.values() if cpu.machine}
    needed |= {f"{cpu.triplet}-gcc" for cpu in CPUS.values()}
    assert needed - {command for _, command in rows} == set()


@pytest.mark.portable
def test_a_hash_decides_the_order_of_a_slice_and_any_test_can_come_first():
    tests = [f"tests/test_it.py::test_it[{number}]" for number in range(20)]
    assert in_order(tests, "abc") == in_order(reversed(tests), "abc") != in_order(tests, "abd")
    assert {in_order(tests, commit)[0] for commit in range(300)} == set(tests)


def test_a_slice_tells_a_failure_from_a_test_that_is_cut_off(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--all', action='store_true')"
    )
    (tmp_path / "test_it.py").write_text("import time\ndef test_bad(): assert 0\ndef test_long(): time.sleep(600)")
    outcome, output = outcome_of(f"{tmp_path}/test_it.py::test_bad", 300)
    assert outcome == "failed" and "1 failed" in output
    assert outcome_of(f"{tmp_path}/test_it.py::test_long", 1)[0] == "cut off"
    assert run_slice(["any"], 0) == {"not reached": 1}


def test_a_crash_leaves_a_core_whatever_the_core_pattern(tmp_path, monkeypatch):
    monkeypatch.setenv("JSTACK_WALK_GCORE", "1")
    sample = cores.write_core(java_command(ZOO, 17, cores.SMALL_RESERVATIONS), tmp_path, "jni")
    report = core_report(sample.path)
    sample.path.unlink()
    assert wrong_threads(report, sample.dump) == []
    assert frame_names(report["threads"][0])[report["crash"]["frame"]] == "zoo_fault"


def test_the_oracle_notices_a_wrong_line_a_lost_frame_and_a_lost_thread():
    sample = cores.core(17)
    report = core_report(sample.path)
    threads = {thread["name"]: thread for thread in report["threads"]}
    next(frame for frame in threads["zoo-gate"]["frames"] if frame.get("class") == "Zoo")["line"] += 1
    threads["zoo-inlined"]["frames"] = [f for f in threads["zoo-inlined"]["frames"] if f.get("method") != "middle"]
    report["threads"].remove(threads["zoo-handle"])
    wrong = [line.partition(":")[0] for line in wrong_threads(report, sample.dump)]
    assert wrong == ["zoo-inlined", "zoo-gate", "zoo-handle"]
