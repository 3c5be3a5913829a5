"""Processes that hang, their cores, and ways into their findings."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.cache import cached
from tests.support.cli import jstack_walk
from tests.support.cores import SMALL_RESERVATIONS, core_of_command, write_core
from tests.support.programs import Program, java_command
from tests.support.tools import jdk, program, run

HANGS = Program(("Hangs.java", "hangs.cpp"))
WAITS = Program(("Waits.java", *HANGS.sources, "waits.cpp", "plugin.c"))
VIRTUAL_WAITS = Program(("VirtualWaits.java", *HANGS.sources))
HEALTHY = Program(("Healthy.java", "Hangs.java"))
# Other collectors poll in counted loops, or pin an array in place of waiting.
SERIAL = ("-XX:+UseSerialGC",)
# Each way of Hangs.java: its finding, the culprit, and the threads that it must name as affected.
WAYS = {
    "mixed": ("deadlock", None, {"hang-monitor", "hang-mutex"}),
    "mutexes": ("deadlock", None, {"hang-first", "hang-second"}),
    "pool": ("contention", "hang-owner", {f"request-{number}" for number in range(200)}),
    "critical": ("jni-critical", "hang-pinning", {"hang-allocating"}),
    "critical-busy": ("jni-critical", "hang-pinning", {"hang-allocating"}),
    "critical-cycle": ("deadlock", None, {"hang-pinning", "hang-allocating"}),
    "safepoint": ("safepoint-stall", "hang-loop", {"hang-collector"}),
}
CYCLES = [
    ["attached", "native"],
    ["condition-signaller", "condition-waiter"],
    ["init-a", "init-b"],
    ["join-joiner", "join-worker"],
    ["kinds-a", "kinds-b"],
    ["loader-a", "loader-b"],
    ["native", "native-joiner"],
    ["self"],
    ["shared-a", "shared-b"],
    ["twin", "twin"],
    ["upgrade"],
    ["write-a", "write-b"],
]


def hung_core(version, specimen, flags=SERIAL, end="abort", folder=None):
    """Cached, unless it is to go into a folder."""
    command = java_command(specimen, version, (*SMALL_RESERVATIONS, *flags))
    if folder:
        return write_core(command, folder, end, thread_dump=False)
    return core_of_command(specimen.main_class, command, end, thread_dump=False)


@contextmanager
def passing_core(version, specimen, flags=SERIAL, end="abort"):
    """The path of a core that is kept only if several tests read it."""
    if (version, flags, end) == (25, SERIAL, "abort"):
        yield hung_core(version, specimen).path
        return
    with tempfile.TemporaryDirectory() as folder:
        yield hung_core(version, specimen, flags, end, Path(folder)).path


def hang(way):
    return hung_core(25, HANGS.with_arguments(way))


def stripped_jdk(version):
    """A JAVA_HOME whose libjvm has only the symbols that it exports."""
    home = jdk(version)
    environment = home.parents[1] if home.name == "jvm" else home  # conda-forge's JDK needs its neighbours

    def make(folder):
        shutil.copytree(environment, folder, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
        for libjvm in [path for path in folder.rglob("libjvm.so") if not path.is_symlink()]:
            run(program("strip"), libjvm, "-o", folder / "stripped")
            (folder / "stripped").replace(libjvm)  # not in place, which would reach the original through the link

    return cached(f"jdks/{version}-stripped", make) / home.relative_to(environment)


def explained(*arguments):
    return json.loads(jstack_walk("explain", *arguments, "--json").stdout)


def every_thread(report):
    return report["threads"] + report.get("unlisted", [])


def summaries(report, *kinds):
    """Of findings of these kinds or of all: the kind, the culprit's name, and the names of the threads affected."""
    by_tid = {thread["tid"]: _name(thread) for thread in every_thread(report)}
    by_id = {thread.get("java_id"): thread["name"] for thread in every_thread(report) if thread.get("virtual")}
    return [
        (
            finding["kind"],
            by_id.get(finding.get("culprit_id")) if finding["culprit"] is None else by_tid[finding["culprit"]],
            sorted([*map(by_tid.get, finding["tids"]), *filter(None, map(by_id.get, finding.get("virtual_ids", ())))]),
        )
        for finding in report["findings"]
        if finding["kind"] in kinds or not kinds
    ]


def cycles(report):
    return sorted(names for _, _, names in summaries(report, "deadlock"))


def assert_explains(report, way):
    """A stall also holds up those of the JVM's own threads that happen to wake."""
    kind, culprit, affected = summaries(report)[0]
    if kind == "safepoint-stall":
        affected = [name for name in affected if name.startswith("hang-")]
    assert (kind, culprit, set(affected)) == WAYS[way], report["findings"]


def _name(thread):
    """A thread that the JVM does not know has a name only where the system gives one."""
    return "native" if thread["state"] is None else thread.get("mounted") or thread["name"]
