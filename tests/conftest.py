"""On a Mac only the tests marked `portable` are collected: the others need Linux's cores, gdb or /proc."""

import sys

import pytest

pytest.register_assert_rewrite("tests.support")


def pytest_collection_modifyitems(config, items):
    if sys.platform != "linux":
        config.hook.pytest_deselected(items=[item for item in items if not item.get_closest_marker("portable")])
        items[:] = [item for item in items if item.get_closest_marker("portable")]
