"""Loads jstack-walk from this checkout. In lldb: command script import lldb_init.py"""

import os
import runpy

__lldb_init_module = runpy.run_path(
    os.path.join(os.path.dirname(os.path.realpath(__file__)), "dbgplugin/frontends/startup/jstack_walk_init.py")
)["__lldb_init_module"]
