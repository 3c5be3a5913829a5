"""What 32-bit words and big-endian order change beyond frames: locals, objects, a crash's own message, and waits."""

import json

import pytest

from tests.hotspot.test_locals import VARIABLES, without_addresses
from tests.support.cli import core_report, jstack_walk, thread_named
from tests.support.deaths import DEATHS
from tests.support.foreign_cores import Run, host_core, user_core
from tests.support.foreign_jdks import ARM_17, I386_17, S390X_17
from tests.support.hangs import HANGS, explained
from tests.support.holdings import HOLDINGS, dump_bodies, frames_of, our_dump

pytestmark = [pytest.mark.wide, pytest.mark.parametrize("foreign", [I386_17, ARM_17, S390X_17], ids=str)]


def made(foreign, wanted):
    if foreign is I386_17:
        return host_core(foreign, wanted._replace(end=wanted.end.replace("hung", "abort")))
    return user_core(foreign, wanted)


def test_locks_and_locals_of_every_type(foreign):
    core, files = made(foreign, Run("dump", specimen=HOLDINGS)), ("--sysroot", foreign.sysroot)
    report = core_report(core.path, *files, "--locals")

    def values(thread, method):
        (frame,) = frames_of(thread_named(report, thread), method)
        return without_addresses(frame)

    assert values("held-values", "values") == {**VARIABLES, "dead": -140_000}
    assert values("held-compiled-values", "values") == {**VARIABLES, "dead": "<optimised out>"}
    in_registers = {"step": 3, "wide": 1 << 40, "half": 2.5, "quarter": 0.25, "text": "busy"}
    assert in_registers.items() <= values("held-spinning", "spin").items()
    ours, theirs = (dump_bodies(dump, "held-") for dump in (our_dump(core, *files), core.dump))
    del theirs["held-timed-wait"]  # its monitor is the object that the program then damages
    assert {name: ours[name] for name in theirs} == theirs


@pytest.mark.parametrize(
    ("way", "kind", "words", "function"),
    [
        ("throw", "uncaught-exception", "std::out_of_range was not caught: row 41 is past the end", "store::uncaught"),
        ("assert", "assertion", "the table is open", "store::failed_assert"),
        ("overflow", "stack-overflow", "store::overflow recursed", "store::overflow"),
    ],
)
def test_causes(foreign, way, kind, words, function):
    report = explained(made(foreign, Run(way, specimen=DEATHS)).path, "--sysroot", foreign.sysroot)
    cause, blamed = report["crash"]["cause"], report["threads"][0]["frames"][report["crash"]["blame"]]
    assert (cause["kind"], blamed["symbol"]) == (kind, function)
    assert words in cause["text"]


def test_a_deadlock_through_a_native_mutex(foreign):
    core = made(foreign, Run("hung", specimen=HANGS.with_arguments("mixed")))
    report = explained(core.path, "--sysroot", foreign.sysroot)
    (finding,) = (finding for finding in report["findings"] if finding["kind"] == "deadlock")
    assert len(finding["tids"]) == 2
    assert "mutex" in json.dumps(finding)


def test_print_finds_a_locked_object(foreign):
    core, files = made(foreign, Run("dump", specimen=HOLDINGS)), ("--sysroot", foreign.sysroot)
    (frame,) = frames_of(thread_named(core_report(core.path, *files), "held-cycle-a"), "park")[:1]
    printed = jstack_walk("print", frame["locks"][0]["address"], core.path, *files).stdout
    assert "ReentrantLock$NonfairSync" in printed
    assert "held-cycle-b" in printed
