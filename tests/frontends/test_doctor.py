"""`doctor` on this machine, as it is and with things broken, and its checks for macOS against stand-in programs."""

import os
import re
import resource
from pathlib import Path

import pytest

from dbgplugin.frontends.shell.doctor import cores, tools
from dbgplugin.frontends.shell.doctor.check import checked
from dbgplugin.frontends.shell.launcher import with_real_launcher
from tests.support.cli import COMMAND, jstack_walk
from tests.support.matrix import wide
from tests.support.tools import jdk, program, run

# Makes ptrace fail with EPERM, as a container's filter may, and runs the rest of its arguments.
NO_PTRACE = """
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {4, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter) || execv(words[1], words + 1);
}
"""


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def outcomes(text):
    """By subject: the mark, and the rest with its fix."""
    rows = re.findall(r"^(ok|FAIL|skip) +(\S+(?: \S+)*)  +(.*(?:\n +.*)*)", text, re.MULTILINE)
    return {subject: (mark, rest) for mark, subject, rest in rows}


def limited(size):
    return lambda: resource.setrlimit(resource.RLIMIT_CORE, (size, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@pytest.mark.parametrize(("version", "debugger"), [(17, "gdb"), *wide((8, "lldb"), (25, "lldb"))])
def test_a_sound_machine_passes_and_nothing_is_left(version, debugger, tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    words = "doctor", "--java", jdk(version) / "bin/java", "--debugger", debugger
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    done = jstack_walk(*words, status=None, env=environment, cwd=tmp_path, preexec_fn=limited(hard))
    found = outcomes(done.stdout)
    assert done.returncode == (found.pop("Cores")[0] == "FAIL")  # which is the machine's to say
    assert found.pop("Signature")[0] == "skip"
    assert {mark for mark, _ in found.values()} == {"ok"}, done.stdout
    assert all(re.search(r"main has \d+ Java and", found[walk][1]) for walk in ("Walk", f"Walk in {debugger}"))
    assert not any(tmp_path.iterdir())
    assert not [link for link in Path("/proc").glob("*/cwd") if str(tmp_path) in os.path.realpath(link)]


def test_each_broken_thing_gets_its_fix(tmp_path):
    script(tmp_path / "gdb", "echo 'Python scripting is not supported in this copy of GDB.' >&2")
    script(tmp_path / "lldb", "echo Python 3 6")
    script(tmp_path / "java", "echo 'Unable to locate a Java Runtime.' >&2; exit 1")
    found = outcomes(jstack_walk("doctor", status=1, env={"PATH": str(tmp_path), "COLUMNS": "999"}).stdout)
    for subject, words in {"gdb": "not supported", "lldb": "Python 3.6", "Java": "Unable to locate"}.items():
        assert found[subject][0] == "FAIL" and words in found[subject][1] and "Fix: install" in found[subject][1]
    assert found["Walk"][0] == "skip"


def test_no_debugger_and_no_right_to_attach(tmp_path):
    run(program("cc"), "-xc", "-", "-o", tmp_path / "no-ptrace", input=NO_PTRACE)
    environment = {"PATH": str(tmp_path), "COLUMNS": "999", "JAVA_HOME": str(jdk(17))}
    done = run(tmp_path / "no-ptrace", COMMAND, "doctor", check=False, env=environment)
    found = outcomes(done.stdout)
    assert (done.returncode, found["Java"][0]) == (1, "ok")
    assert "Fix: install it" in found["Debugger"][1]
    assert found["Walk"][0] == "FAIL" and "SYS_PTRACE" in found["Walk"][1].partition("Fix:")[2]


@pytest.mark.parametrize(
    ("pattern", "limit", "passed", "words"),
    [
        ("core", resource.RLIM_INFINITY, True, "working folder"),
        ("core", 0, False, "ulimit -c unlimited"),
        ("core", 1 << 20, False, "1 MiB"),
        ("/no/such/folder/core.%p", resource.RLIM_INFINITY, False, "mkdir -m 1777 /no/such/folder"),
        ("|/usr/lib/systemd/systemd-coredump %P %c", resource.RLIM_INFINITY, True, "coredumpctl"),
        ("|/usr/lib/systemd/systemd-coredump %P %c", 0, False, "ulimit -c unlimited"),
        ("|/opt/collect %p", 0, True, "/opt/collect"),
        ("|/bin/false", resource.RLIM_INFINITY, False, "thrown away"),
    ],
)
def test_where_cores_go(pattern, limit, passed, words, tmp_path, monkeypatch):
    (tmp_path / "pattern").write_text(f"{pattern}\n")
    monkeypatch.setattr(cores, "LINUX_PATTERN", str(tmp_path / "pattern"))
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, resource.RLIM_INFINITY))
    check = checked("Cores", cores.on_linux)
    assert check.passed == passed and words in check.finding + check.fix


@pytest.mark.portable
@pytest.mark.parametrize(
    ("is_on", "limit", "fix"),
    [(1, resource.RLIM_INFINITY, ""), (0, resource.RLIM_INFINITY, "sysctl"), (1, 8 << 30, "ulimit")],
)
def test_where_a_macs_cores_go(is_on, limit, fix, tmp_path, monkeypatch):
    script(tmp_path / "sysctl", f"echo {is_on}; echo '{tmp_path}/core.%P'")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, resource.RLIM_INFINITY))
    check = checked("Cores", cores.on_macos)
    assert check.passed == (not fix) and fix in check.fix


@pytest.mark.portable
@pytest.mark.parametrize(
    ("about", "allows", "passed", "words"),
    [
        ("flags=0x10000(runtime)", "false", False, "no debugger may attach"),
        ("flags=0x10000(runtime)", "true", True, "may be debugged"),
        ("flags=0x20002(adhoc,linker-signed)", "false", False, "may leave no core"),
        ("java: code object is not signed at all", "false", True, "not signed"),
    ],
)
def test_a_jdks_signature(about, allows, passed, words, tmp_path, monkeypatch):
    entitlements = f"<dict><key>com.apple.security.get-task-allow</key>\n\t<{allows}/></dict>"
    script(tmp_path / "codesign", f"echo '{about}' >&2; echo '{entitlements}'")
    monkeypatch.setenv("PATH", str(tmp_path))
    check = checked("Signature", lambda: tools.signature("/jdk/bin/java"))
    assert (check.passed, words in check.finding, "codesign --force" in check.fix) == (passed, True, not passed)


def test_a_debugger_is_given_the_launcher_behind_a_stub(tmp_path, monkeypatch):
    real = str(jdk(17).resolve() / "bin/java")
    script(tmp_path / "java", f'exec {real} "$@"')
    script(tmp_path / "lldb", 'echo "$@"')
    monkeypatch.setenv("PATH", str(tmp_path))
    assert jstack_walk("lldb", "-o", "run", "--", "java", "Main", "java").stdout.endswith(f"-- {real} Main java\n")
    for words in (["-n", "java"], ["--args", "./tool", "java"]):
        assert with_real_launcher(words) == words
    monkeypatch.setenv("PATH", os.path.dirname(real))
    assert with_real_launcher(["--args", "java"]) == ["--args", "java"]
