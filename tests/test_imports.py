"""A module that is imported from its package runs when it is first used, and is the one that any import gives."""

import ast
import sys

import pytest

from tests.support.cache import CHECKOUT
from tests.support.cores import core
from tests.support.tools import run

ZGC = "dbgplugin.hotspot.heap.zgc"
DEFERRED = "import sys; from dbgplugin.hotspot.heap import zgc"


def printed_by(*lines):
    return run(sys.executable, "-c", "\n".join(lines)).stdout.split()


@pytest.mark.portable
@pytest.mark.parametrize("use", ["zgc.GenerationalZgc", "vars(zgc)", "zgc.__doc__", "zgc.limit = 1", f"import {ZGC}"])
def test_a_module_runs_at_its_first_use(use):
    has_run = f"print({ZGC!r} in sys.modules)"
    is_same = f"print(sys.modules[{ZGC!r}] is zgc, type(zgc) is type(sys))"
    assert printed_by(DEFERRED, has_run, use, has_run, is_same) == ["False", "True", "True", "True"]


def test_a_module_has_its_file_at_once_and_keeps_what_is_set():
    lines = "print(zgc.__file__)", "zgc.GenerationalZgc = 1", "zgc.SingleGenerationZgc", "print(zgc.GenerationalZgc)"
    assert printed_by(DEFERRED, *lines) == [str(CHECKOUT / "dbgplugin/hotspot/heap/zgc.py"), "1"]


def test_a_module_that_does_not_exist_is_refused_at_once():
    with pytest.raises(ImportError, match="nothing"):
        from dbgplugin.hotspot.heap import nothing  # noqa: F401


def test_a_module_that_fails_says_so_at_every_use():
    attempt = "try: plugin.load\nexcept ImportError as error: print(error.name)"
    start = "import sys; sys.modules['gdb'] = None; from dbgplugin.frontends.gdb import plugin"
    assert printed_by(start, attempt, attempt) == ["gdb", "gdb"]


def test_threads_that_use_a_module_together_all_get_it_whole():
    lines = (
        "import sys; from concurrent.futures import ThreadPoolExecutor; from dbgplugin.survey import session",
        "sys.setswitchinterval(1e-6)",
        "print(*ThreadPoolExecutor(8).map(lambda _: session.core_session.__name__, range(8)))",
    )
    assert printed_by(*lines) == 8 * ["core_session"]


def test_no_function_imports_a_module_of_ours():
    """But in a `try`, for one that needs a library which may be missing."""
    inner = []
    for path in (CHECKOUT / "dbgplugin").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        tried = {statement for node in nodes if isinstance(node, ast.Try) for statement in node.body}
        within = {part for node in nodes if isinstance(node, ast.FunctionDef) for part in ast.walk(node)} - tried
        inner += [path for node in within if isinstance(node, ast.ImportFrom) and node.module.startswith("dbgplugin.")]
    assert inner == []


def test_a_plain_walk_leaves_other_inputs_and_large_libraries_alone():
    script = "import sys; from dbgplugin.frontends.shell import program", f"program.run(['core', '{core(21).path}'])"
    modules = set(printed_by(*script, "print(*sys.modules)"))
    assert "dbgplugin.walk.walker" in modules
    unwanted = "numpy", "json", "dbgplugin.readers.crashlog.report", "dbgplugin.process.pe_module"
    assert modules.isdisjoint(unwanted)


def test_without_numpy_only_the_heap_is_refused():
    start = "import sys; sys.modules['numpy'] = None; from dbgplugin.frontends.shell import program"
    runs = (f"print(program.run([{command!r}, '{core(21).path}']))" for command in ("explain", "memory"))
    done = run(sys.executable, "-c", "\n".join([start, *runs]))
    assert done.stdout.split()[-2:] == ["0", "2"] and "needs numpy and scipy" in done.stderr
