"""The installed command, as a user runs it, and ways into its JSON report."""

import json
import sysconfig
from pathlib import Path

from tests.support.tools import run

COMMAND = Path(sysconfig.get_path("scripts")) / "jstack-walk"


def jstack_walk(*arguments, status=0, **options):
    """The finished process. It must exit with `status` (None for any) and print no traceback."""
    done = run(COMMAND, *arguments, check=False, **options)
    assert "Traceback (most recent call last)" not in done.stdout + done.stderr, done.stdout[-4000:] + done.stderr
    assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr}"
    return done


def core_report(path, *arguments, **options):
    return json.loads(jstack_walk("core", path, "--json", *arguments, **options).stdout)


def with_mnemonic_alone(report):
    """The shell and the debuggers each write an instruction in their own syntax."""
    report["crash"]["instruction"] = report["crash"]["instruction"][: len("mov")]
    return report


def thread_named(report, name):
    (thread,) = (thread for thread in report["threads"] if thread["name"] == name)
    return thread


def frame_names(thread):
    """Such as ["<signal>", "zoo_fault", "Zoo.inC"]; a frame with no name shows its kind."""

    def name(frame):
        if frame.get("method"):
            return f"{frame['class']}.{frame['method']}"
        return frame["symbol"] if frame.get("symbol") and frame["kind"] != "signal" else f"<{frame['kind']}>"

    return [name(frame) for frame in thread["frames"]]
