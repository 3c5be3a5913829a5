"""Splits a test's cases between every run and `scripts/test --all`."""

import pytest


def wide(*cases):
    """Cases for `parametrize` that run only with --all, as in `[25, *wide(8, 17)]`."""
    return [pytest.param(*(case if type(case) is tuple else [case]), marks=pytest.mark.wide) for case in cases]
