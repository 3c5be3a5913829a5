"""What loading the plugin does to a debugger's Python."""

import os

from tests.support.cores import core
from tests.support.debuggers import in_lldb


def test_the_checkout_does_not_hide_a_users_packages_in_lldb(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/__init__.py").write_text("WHOSE = 'the user'")
    # With our venv on PATH, lldb would take that for its own, and the checkout with it.
    place = {"cwd": tmp_path, "env": {"PATH": os.defpath}}
    whose, walk = in_lldb("script import tests; print(tests.WHOSE)", "jwalk", core=core(21), **place)
    assert whose == "the user" and "zoo_fault" in walk
