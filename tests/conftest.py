"""Which tests run. Those marked `wide` are the rest of the matrix, and run only with --all, as wide_slice.py does.

On a Mac only those marked `portable` run: the others need Linux's cores, gdb or /proc.
"""

import signal
import sys

import pytest

import dbgplugin

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    """So that a test finds a sentence on one line."""
    monkeypatch.setenv("COLUMNS", "1000")


def pytest_configure():
    """A shell starts a background job with these ignored, and the programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked wide")


def pytest_collection_modifyitems(config, items):
    def runs(item):
        fits_the_system = sys.platform == "linux" or item.get_closest_marker("portable")
        return fits_the_system and (config.getoption("all") or not item.get_closest_marker("wide"))

    config.hook.pytest_deselected(items=[item for item in items if not runs(item)])
    items[:] = filter(runs, items)


@pytest.fixture
def read(tmp_path):
    """Explains a text."""

    def report(content):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return dbgplugin.explain(tmp_path / "log")

    return report
