"""Loads jstack-walk from this checkout. In gdb: source gdb_init.py"""

import os
import runpy

runpy.run_path(
    os.path.join(os.path.dirname(os.path.realpath(__file__)), "dbgplugin/frontends/startup/jstack_walk_init.py"),
    run_name="__main__",
)
