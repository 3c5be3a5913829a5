"""Whether we may attach to a process; if not, the one cause and its remedy."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from dbgplugin.model.errors import InputError
from dbgplugin.targets.live import tasks

YAMA_SETTING = "/proc/sys/kernel/yama/ptrace_scope"
_FIND_IT = "find the JVM's id with 'jps' or 'pgrep java'"
_EXPLAIN_IT = "if it left a core or an hs_err log, give that to 'jstack-walk explain'"
_ADD_CAPABILITY = "in a container add the SYS_PTRACE capability"
_CAP_SYS_PTRACE = 19
_CAPS_TO_READ = 1 << 1 | 1 << 2  # DAC_OVERRIDE and DAC_READ_SEARCH


def check_process(pid: int) -> None:
    """Raises an InputError for whatever shows without trying to attach."""
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        raise InputError(f"there is no process {pid}", _FIND_IT) from None
    except PermissionError:
        if sys.platform != "linux" or not tasks.status_of(pid, pid):  # /proc may hide other users' processes
            raise InputError(f"process {pid} belongs to another user", "run as that user, or with sudo") from None
    if pid == os.getpid():
        raise InputError(f"process {pid} is jstack-walk itself", _FIND_IT)
    if sys.platform != "linux":
        return
    if not _proc_is_ours():
        raise InputError(
            "/proc is not mounted, or is that of another PID namespace",
            "mount it with 'mount -t proc proc /proc', or run jstack-walk on the host with the host's id of the JVM",
        )
    leader = tasks.status_of(pid, pid).get("Tgid", [str(pid)])[0]
    if leader != str(pid):
        raise InputError(f"{pid} is a thread of process {leader}", f"use 'pid {leader} --thread {pid}'")
    tid = tasks.living_thread(pid)
    if tid is None:
        raise _ended(pid)
    if (state := tasks.state_of(pid, tid)) and state.is_kernels:
        raise InputError(f"process {pid} is a thread of the kernel's", _FIND_IT)
    if obstacle := _other_tracer(pid, tid):
        raise obstacle


def died(pid: int) -> InputError:
    return InputError(f"process {pid} died while it was being read", _EXPLAIN_IT)


def _ended(pid: int) -> InputError:
    return InputError(f"process {pid} has ended", _EXPLAIN_IT)


def refusal(pid: int, why: str, tid: int | None = None) -> InputError:
    """Explains an attachment that has failed.

    `why` is what the system or the debugger said, which is seldom the cause.
    """
    living = tasks.living_thread(pid)
    if living is None:
        return _ended(pid)
    for suspect in [tid] if tid else tasks.thread_ids(pid):
        if obstacle := _other_tracer(pid, suspect):
            return obstacle
    return _lacking_right(pid, living) or InputError(
        f"cannot attach to process {pid}: {why}",
        "no right is lacking, so look for a denial by SELinux or AppArmor in the system's log",
    )


def _proc_is_ours() -> bool:
    try:
        return os.readlink("/proc/self") == str(os.getpid())
    except OSError:
        return False


def _other_tracer(pid: int, tid: int) -> InputError | None:
    tracer = int(tasks.status_of(pid, tid).get("TracerPid", ["0"])[0])
    if not tracer:
        return None
    tracer = int(tasks.status_of(tracer, tracer).get("Tgid", [str(tracer)])[0])
    if tracer == os.getpid():
        return None
    name = tasks.name_of(tracer, tracer)
    return InputError(
        f"process {tracer}{f' ({name})' if name else ''} is already debugging process {pid}",
        "a thread can have only one tracer, so walk it there, or detach that",
    )


def _lacking_right(pid: int, tid: int) -> InputError | None:
    """Finds the first obstacle to attaching, in the order in which a user would have to remove them."""
    ours, theirs = tasks.status_of(os.getpid(), os.getpid()), tasks.status_of(pid, tid)
    scope, is_capable = _yama_scope(), _capabilities(ours, "CapEff") >> _CAP_SYS_PTRACE & 1
    to_be_capable = _ADD_CAPABILITY if os.geteuid() == 0 else f"use sudo, or {_ADD_CAPABILITY}"
    if scope >= 3:
        return InputError(
            f"Yama lets nobody attach to process {pid}, as kernel.yama.ptrace_scope is {scope}",
            "only a reboot lowers it; use 'jcmd PID Thread.print', or end the JVM with 'kill -ABRT' for a core",
        )
    is_anothers = theirs.get("Uid", [])[1:2] != [str(os.geteuid())]
    if is_capable and is_anothers and not _capabilities(ours, "CapEff") & _CAPS_TO_READ:
        return InputError(
            f"there is no permission to read the files in /proc of process {pid}, which belongs to another user",
            "run as that user, or add the DAC_OVERRIDE capability too",
        )
    if is_capable and (_may_read(pid, tid) or _is_first_user_namespace()):
        return _filtered(ours, pid)
    if is_capable:
        return InputError(
            f"there is no permission to attach to process {pid}, which is outside this user namespace",
            "run jstack-walk on the host, as the JVM's user or as root",
        )
    for key, own, kind in (("Uid", os.getuid(), "user"), ("Gid", os.getgid(), "group")):
        if other := next((number for number in theirs.get(key, [])[:3] if number != str(own)), None):
            return InputError(
                f"there is no permission to attach to process {pid}, which belongs to another {kind} (id {other})",
                f"run as that {kind}, or {to_be_capable}",
            )
    if not _may_read(pid, tid):
        has_more = _capabilities(theirs, "CapPrm") & ~_capabilities(ours, "CapPrm")
        reason = "has capabilities that we lack" if has_more else "is not dumpable, as after setuid or setcap"
        return InputError(f"there is no permission to attach to process {pid}, which {reason}", to_be_capable)
    if scope:
        whom = "a parent" if scope == 1 else "an administrator"
        return InputError(
            f"Yama lets only {whom} attach to process {pid}, as kernel.yama.ptrace_scope is {scope}",
            f"{to_be_capable}; or have an administrator run 'sysctl kernel.yama.ptrace_scope=0'",
        )
    return _filtered(ours, pid)


def _filtered(ours: dict[str, list[str]], pid: int) -> InputError | None:
    if ours.get("Seccomp") != ["2"]:
        return None
    return InputError(
        f"cannot attach to process {pid}, most likely because a seccomp filter forbids ptrace here",
        f"{_ADD_CAPABILITY}, or run jstack-walk on the host",
    )


def _capabilities(status: dict[str, list[str]], kind: str) -> int:
    return int(status.get(kind, ["0"])[0], 16)


def _yama_scope() -> int:
    with suppress(OSError, ValueError), open(YAMA_SETTING) as setting:
        return int(setting.read())
    return 0


def _may_read(pid: int, tid: int) -> bool:
    """Whether the kernel lets us read the process. It checks users and capabilities, and Yama has no part in that."""
    return bool(tasks.read_entry(pid, tid, "auxv"))


def _is_first_user_namespace() -> bool:
    return tasks.read_entry(os.getpid(), os.getpid(), "uid_map").split() in ([], [b"0", b"0", b"4294967295"])
