"""Installed from a wheel or a git URL, away from the checkout, it does the same in the shell, gdb and lldb."""

import os
import re
import shutil
import sys

import pytest
from packaging.requirements import Requirement

from tests.support.cache import CHECKOUT
from tests.support.cli import core_report
from tests.support.cores import core
from tests.support.debuggers import report_in
from tests.support.matrix import wide
from tests.support.tools import run

ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
PIP = sys.executable, "-m", "pip", "-q"


@pytest.fixture(scope="module", params=["wheel", *wide("git")])
def command(request, tmp_path_factory):
    """The program in a new venv. The copy of the source that it came from is gone."""
    folder = tmp_path_factory.mktemp("with space")
    source, venv = tmp_path_factory.mktemp("source"), folder / "venv"
    shutil.copytree(CHECKOUT / "dbgplugin", source / "dbgplugin", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore", "gdb_init.py", "lldb_init.py"):
        shutil.copy(CHECKOUT / name, source)
    if request.param == "wheel":
        run(*PIP, "wheel", "--no-deps", "-w", folder, source)
        (requirement,) = folder.glob("*.whl")
    else:
        settings = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
        for step in (("init",), ("add", "."), ("commit", "-m", "Copy")):
            run("git", *settings, *step, cwd=source)
        requirement = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*PIP, "--python", venv / "bin/python", "install", "--no-compile", requirement, env=ENVIRONMENT)
    shutil.rmtree(source)
    return venv / "bin/jstack-walk"


def stacks(report):
    return {thread["tid"]: thread["frames"] for thread in report["threads"]}


def test_it_does_the_same(command):
    def installed(*arguments):
        return run(command, *arguments, cwd=command.parents[2], env=ENVIRONMENT).stdout

    sample = core(17)
    expected = stacks(core_report(sample.path))
    assert stacks(report_in(installed("core", sample.path, "--json"))) == expected
    in_gdb = installed("gdb", "-nx", "-batch", "-ex", "jstack-walk --all --json", sample.executable, sample.path)
    assert stacks(report_in(in_gdb)) == expected
    in_lldb = installed("lldb", "-x", "-b", "-c", sample.path, sample.executable, "-o", "jwalk --all --json")
    assert stacks(report_in(in_lldb)) == expected
    for debugger in ("gdb", "lldb"):
        assert str(command.parents[1]) in installed("init", debugger)
    installed("triage", sample.path, "--html", "page.html")
    assert "zoo_fault" in (command.parents[2] / "page.html").read_text()


@pytest.mark.parametrize(
    ("system", "cpu", "python", "expected"),
    [
        ("linux", "x86_64", "3.9", {"multi-demangle", "numpy", "scipy"}),
        ("darwin", "arm64", "3.9", {"numpy", "scipy"}),
        ("darwin", "arm64", "3.12", {"multi-demangle", "numpy", "scipy"}),
        *(("linux", cpu, "3.11", set()) for cpu in ("ppc64le", "s390x", "armv7l")),
    ],
)
def test_what_would_need_rust_or_fortran_is_asked_for_only_where_it_has_wheels(system, cpu, python, expected):
    listed = (CHECKOUT / "pyproject.toml").read_text().partition("dependencies = [")[2].partition("\n]")[0]
    host = {"sys_platform": system, "platform_machine": cpu, "python_version": python}
    wanted = map(Requirement, re.findall(r'^ +"(.*)",$', listed, re.MULTILINE))
    names = {one.name for one in wanted if one.marker is None or one.marker.evaluate(host)}
    assert names & {"multi-demangle", "numpy", "scipy"} == expected
