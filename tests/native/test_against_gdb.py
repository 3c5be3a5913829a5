"""Native frames, against gdb's own."""

import json
import re
from pathlib import Path

import pytest

from tests.support import debuggers
from tests.support.cache import CHECKOUT
from tests.support.cli import core_report
from tests.support.cores import core
from tests.support.matrix import wide
from tests.support.odd import plain_program
from tests.support.tools import gdb, run

LIST_FRAMES = Path(__file__).with_name("in_gdb.py")


def in_gdb(call, *arguments):
    setup = ["-iex", "set backtrace past-main", "-iex", "set debug-file-directory /nonexistent"]
    script = ["-x", CHECKOUT / "gdb_init.py", "-ex", "jstack-walk bt off", "-x", LIST_FRAMES, "-ex", f"python {call}"]
    done = run(gdb(), "-nx", "-batch", *setup, *script, *arguments)
    found = re.search(r"^RESULT (.*)", done.stdout, re.M)
    assert found, done.stdout[-2000:] + done.stderr
    return json.loads(found[1])


@pytest.mark.parametrize(("version", "end"), [(8, "jni"), *wide((25, "gcore"))])
def test_every_thread_down_to_its_first_java_frame(version, end):
    zoo = core(version, end)
    theirs, compared = in_gdb("show(every_thread())", zoo.executable, zoo.path), 0
    for thread in core_report(zoo.path)["threads"]:
        native = next((i for i, f in enumerate(thread["frames"]) if f["kind"] not in ("native", "signal")), None)
        ours = [int(frame["pc"], 16) for frame in thread["frames"][:native]]
        assert ours == theirs[str(thread["tid"])][:native], thread["name"]
        compared += len(ours)
    assert compared > 150


def test_every_instruction_through_the_plt_the_vdso_and_a_signal_handler():
    result = in_gdb("show(step_and_compare())", plain_program("cc", "-Wl,-z,lazy"))
    assert result["differences"] == []
    assert {"plain", "libc.so.6", "[vdso]", "ld-linux-x86-64.so.2", "signal", "plt"} <= set(result["seen"])


def test_a_program_that_is_still_being_loaded_has_a_whole_stack():
    walk = "jstack-walk --json"
    outputs = debuggers.in_gdb("starti", walk, "break _dl_debug_state", "continue", walk, program=[plain_program("cc")])
    at_entry, in_linker = (debuggers.report_in(outputs[index])["threads"][0] for index in (1, 4))
    assert (at_entry["complete"], len(at_entry["frames"])) == (True, 1)
    assert (in_linker["complete"], in_linker["frames"][0]["symbol"]) == (True, "_dl_debug_state")
