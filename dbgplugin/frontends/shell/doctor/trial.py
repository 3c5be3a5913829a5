"""Starts a small JVM, and walks it as a user would."""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dbgplugin.frontends import dependencies
from dbgplugin.frontends.shell.doctor.check import TIMEOUT_SECONDS, last_line, output_of
from dbgplugin.model.errors import InputError

# Every JDK and JRE has this class, so nothing is compiled. It waits for a certificate, and ends with its input.
_MAIN = "sun.security.tools.keytool.Main"
_ARGUMENTS = ("-Xmx32m", "-XX:-UsePerfData", _MAIN, "-printcert")
_OPTION_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")  # which may load agents or open ports
_POLL_SECONDS = 0.02
_ANOTHER_JDK = "name a HotSpot JDK, of version 8 or later, with --java"


@contextmanager
def small_jvm(java: str) -> Iterator[int]:
    """Gives the pid of a JVM whose main thread is in a native method."""
    environment = {name: value for name, value in os.environ.items() if name not in _OPTION_VARIABLES}
    reading, writing = os.pipe()
    with (
        open(reading, "rb") as unread,
        open(writing, "wb", buffering=0) as keeps_it_waiting,
        tempfile.TemporaryDirectory(prefix="jstack-walk-") as folder,
        tempfile.TemporaryFile() as said,
    ):
        keeps_it_waiting.write(b"\n")
        command = java, *_ARGUMENTS
        try:
            jvm = subprocess.Popen(command, stdin=unread, stdout=said, stderr=said, cwd=folder, env=environment)
        except OSError as error:
            raise InputError(f"{java} does not run: {error.strerror}", _ANOTHER_JDK) from None
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while select.select([unread], [], [], 0)[0]:  # until it has taken that byte
                if jvm.poll() is not None or time.monotonic() > deadline:
                    said.seek(0)
                    raise InputError(f"{java} did not start: {last_line(os.fsdecode(said.read()))}", _ANOTHER_JDK)
                time.sleep(_POLL_SECONDS)
            yield jvm.pid
        finally:
            jvm.kill()
            jvm.wait()


def walk(pid: int, debugger: str | None) -> str:
    """Walks it from another process: a parent may have a right to attach that users lack."""
    words = "pid", str(pid), "--json", *(("--debugger", debugger) if debugger else ())
    fix = "answer any request for a password, and try again"
    # `-m` imports from the working folder, so that must be ours.
    said, errors = output_of(sys.executable, "-m", "dbgplugin", *words, fix=fix, folder=dependencies.HOME)
    try:
        report = json.loads(said)
    except ValueError:
        cause, _, fix = last_line(errors).removeprefix("jstack-walk: ").partition("; ")
        raise InputError(cause, fix or "install jstack-walk again") from None
    warnings = "; ".join(report["warnings"]) or "its main method is on no stack"
    main = next((one for one in report["threads"] if any(frame.get("class") == _MAIN for frame in one["frames"])), None)
    if main is None:
        raise InputError(f"attached, but found no Java frames: {warnings}", _ANOTHER_JDK)
    if not main["complete"]:
        raise InputError(f"attached, but its main thread's stack is incomplete: {main['stop_detail']}", _ANOTHER_JDK)
    java = sum("method" in frame for frame in main["frames"])
    frames = f"{java} Java and {len(main['frames']) - java} other frames"
    return f"attached, and walked {len(report['threads'])} threads of JDK {report['jvm']['version']}; main has {frames}"
