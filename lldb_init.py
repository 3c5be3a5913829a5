"""Loads jstack-walk from this checkout. In lldb: command script import lldb_init.py"""

import os
import runpy
import sys

__lldb_init_module = runpy.run_path(
    os.path.join(os.path.dirname(os.path.realpath(__file__)), "dbgplugin/frontends/startup/jstack_walk_init.py")
)["__lldb_init_module"]

# lldb has just put this folder second on the path, where our `tests` and `examples` would hide the user's.
_folder = os.path.dirname(__file__)
if sys.path[1:2] == [_folder] and _folder not in os.environ.get("PYTHONPATH", "").split(os.pathsep):
    del sys.path[1]
