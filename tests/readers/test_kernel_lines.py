"""The kernel's lines, in the formats of mm/oom_kill.c, mm/memcontrol.c and arch/x86."""

import pytest

import dbgplugin
from tests.support.accounts import CONTAINER_OOM, MACHINE_OOM, OLD_CONTAINER_OOM, SEGFAULT, dmesg
from tests.support.crash_logs import COLLECTOR

OTHERS = dmesg(
    "memory: usage 1024kB, limit 1024kB, failcnt 1",
    "Memory cgroup out of memory: Killed process 7 (mysqld) total-vm:9000kB, anon-rss:900kB, file-rss:0kB",
    "nginx[8]: segfault at 0 ip 00007f10aa404007 sp 00007f10a8385868 error 4 in libc.so.6[7f10aa401000+5000]",
)


@pytest.mark.parametrize("lines", [CONTAINER_OOM, OLD_CONTAINER_OOM])
def test_a_containers_limit(lines, read):
    report = read(OTHERS + lines + OTHERS)
    crash = report.crash
    assert (report.source, report.pid, report.threads, report.jvm, crash.tid) == ("kernel-log", 4100, (), None, None)
    assert (crash.cause.kind, crash.evidence.oom_kill) == ("oom-killed", dbgplugin.OomKill("container", 500 << 20))
    assert [(reason.text, reason.certain) for reason in crash.reasons] == [("The container may use 512 MiB", True)]
    assert not any("last of" in warning for warning in report.warnings)


def test_the_machines_memory_is_not_the_containers(read):
    crash = read(OTHERS + MACHINE_OOM).crash
    assert (crash.evidence.oom_kill.scope, crash.evidence.resources.container_limit) == ("machine", None)
    assert (
        crash.reasons[0].text
        == "The machine has 2 GiB of memory, and all was in use; the JVM held less than half of it"
    )


def test_one_line_alone_borrows_no_figure_from_another_kill(read):
    crash = read(OTHERS + CONTAINER_OOM.splitlines()[5]).crash
    assert (crash.evidence.oom_kill.scope, crash.evidence.resources.container_limit) == ("container", None)


def test_other_programs_are_not_taken_for_the_jvm(read):
    with pytest.raises(dbgplugin.InputError, match="mysqld, nginx, and none on a JVM's"):
        read(OTHERS)
    chosen_but_spared = OLD_CONTAINER_OOM.replace("(java)", "(ffmpeg)").replace("(start.sh)", "(java)")
    with pytest.raises(dbgplugin.InputError, match="ffmpeg"):
        read(chosen_but_spared)


def test_a_segfault(read):
    report = read(OTHERS + SEGFAULT.replace("[ 5000.000000]", "Mar 01 10:15:01 web-3 kernel:"))
    crash, (thread,) = report.crash, report.threads
    assert (thread.name, thread.tid, thread.frames[0].name) == ("pool-1-thread-2", 4107, "libcodec.so+0x4007")
    assert crash.cause.text == "A write went through a null pointer, at offset 24 (0x18)"
    assert (crash.blame, crash.component.name, report.pid) == (0, "libcodec.so", None)


def test_an_older_kernel_gives_no_offset_in_the_file(read):
    report = read(SEGFAULT.replace("[4007,", "["))
    assert report.threads[0].frames[0].name == "libcodec.so"
    assert "0x3007 bytes into" in report.notes[1]


@pytest.mark.parametrize(
    ("line", "signal", "cause"),
    [
        ("traps: java[5] trap invalid opcode ip:7f1 sp:7f2 error:0 in a.so[7f+5]", "SIGILL", "illegal-instruction"),
        ("traps: java[5] trap divide error ip:7f1 sp:7f2 error:0 in a.so[7f+5]", "SIGFPE", "arithmetic"),
        ("traps: java[5] general protection ip:7f1 sp:7f2 error:0 in a.so[7f+5]", "SIGSEGV", "bad-address"),
        ("traps: java[5] general protection fault ip:7f1 sp:7f2 error:0 in libc.so.6[7f+5]", "SIGSEGV", "unknown"),
        ("java[5]: segfault at 7f10a8385ff8 ip 7f1 sp 7f10a8386000 error 6 in a.so[7f+5]", "SIGSEGV", "stack-overflow"),
        ("java[5]: segfault at 0 ip 0000000000000000 sp 00007f10a8386000 error 14", "SIGSEGV", "bad-call"),
        ("java[5]: unhandled exception: DABT (lower EL), level 2 translation fault", "SIGSEGV", "bad-access"),
    ],
)
def test_each_kind_of_fault(line, signal, cause, read):
    crash = read(dmesg(line)).crash
    assert (crash.tid, crash.signal, crash.cause.kind) == (5, signal, cause)


def test_triage_counts_each_kill(tmp_path):
    (tmp_path / "dmesg.txt").write_text(CONTAINER_OOM + CONTAINER_OOM.replace("4100", "4200") + SEGFAULT)
    assert [len(group.cores) for group in dbgplugin.triage(tmp_path).groups] == [2, 1]


@pytest.mark.parametrize(("pc", "crashes"), [("00007f1000700200", 1), ("00007f2000700200", 2)])
def test_triage_counts_a_containers_crash_once_though_the_kernel_has_other_ids(tmp_path, pc, crashes):
    (tmp_path / "hs_err_pid31.log").write_text(COLLECTOR)
    (tmp_path / "dmesg.txt").write_text(dmesg(f"java[48211]: segfault at 0 ip {pc} sp 7f2 error 4 in libjvm.so[7f+5]"))
    assert sum(len(group.cores) for group in dbgplugin.triage(tmp_path).groups) == crashes
