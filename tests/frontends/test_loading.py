"""The plugin finds its dependencies in a debugger whose Python is not the one that installed them."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.cache import CHECKOUT
from tests.support.cli import COMMAND
from tests.support.debuggers import in_gdb, in_lldb
from tests.support.tools import gdb_with_python39, run

SITE = Path(sysconfig.get_path("purelib"))
IMPORT = "import elftools, tabulate; print(tabulate.__file__)"


@pytest.fixture
def checkout(tmp_path):
    """A copy with no dependencies anywhere near it."""
    copy = tmp_path / "a checkout"
    shutil.copytree(CHECKOUT / "dbgplugin", copy / "dbgplugin", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("gdb_init.py", "lldb_init.py", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, copy)
    return copy


def bare(tmp_path, **more):
    return {"HOME": str(tmp_path), "PATH": os.defpath, **more}


def in_foreign_gdb(*commands, checkout, env):
    return in_gdb(*commands, gdb=gdb_with_python39(), load=("-x", checkout / "gdb_init.py"), env=env)


@pytest.mark.parametrize("place", ["checkout", "active", "path"])
def test_dependencies_are_found_and_nothing_else_is_lent(place, checkout, tmp_path):
    venv = checkout / ".venv" if place == "checkout" else tmp_path / "venv"
    (venv / "lib/python3.99").mkdir(parents=True)
    (venv / "lib/python3.99/site-packages").symlink_to(SITE)
    extra = {"active": {"VIRTUAL_ENV": str(venv)}, "path": {"PATH": f"{COMMAND.parent}:{os.defpath}"}}.get(place, {})
    commands = f"python {IMPORT}", "python import importlib.util; print(importlib.util.find_spec('lz4'))"
    commands += ("python from dbgplugin.formats.demangle import demangle; print(demangle('_RNvCs1_4some4name'))",)
    found, compiled, demangled = in_foreign_gdb(*commands, checkout=checkout, env=bare(tmp_path, **extra))
    assert Path(found).resolve().is_relative_to(SITE.resolve())
    assert (compiled, demangled) == ("None", "some::name")


def test_it_says_what_to_do_when_they_are_nowhere(checkout, tmp_path):
    commands = "break nanosleep", "starti", "jstack-walk --compare"
    load = "-x", checkout / "gdb_init.py"
    *_, said = in_gdb(*commands, gdb=gdb_with_python39(), load=load, env=bare(tmp_path), program=[shutil.which("true")])
    assert "tabulate was not found" in said and f"pip install {checkout}" in said


@pytest.mark.parametrize("name", ["gdb", "lldb"])
def test_the_init_line_is_enough_after_an_editable_install(name, checkout, tmp_path):
    line = run(sys.executable, "-m", "dbgplugin", "init", name, cwd=checkout, env=bare(tmp_path)).stdout.strip()
    assert str(checkout) in line and "\n" not in line
    if name == "gdb":
        found, said = in_gdb(f"python {IMPORT}", "jstack-walk", load=("-iex", line), env=bare(tmp_path))
    else:
        found, said = in_lldb(f"script {IMPORT}", "jwalk", load=line, env=bare(tmp_path))
    assert "tabulate" in found and "Error" not in found
    assert "there is no process" in said


def test_loading_twice_does_no_harm():
    again = f"source {CHECKOUT / 'gdb_init.py'}"
    loaded, unwinders = in_gdb(again, "info unwinder")
    assert (loaded, unwinders.count("jstack-walk")) == ("", 1)
