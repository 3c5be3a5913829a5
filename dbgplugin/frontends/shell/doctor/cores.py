"""Checks whether a JVM that is started from this shell would leave a core, and where."""

from __future__ import annotations

import os
import resource

from dbgplugin.frontends.shell.doctor.check import output_of
from dbgplugin.model.errors import InputError
from dbgplugin.model.names import amount

LINUX_PATTERN = "/proc/sys/kernel/core_pattern"
_SMALLEST_USEFUL = 1 << 30
_COLLECTORS = {"systemd-coredump": "'coredumpctl list java' finds them", "apport": "look in /var/crash"}
_LIFT_LIMIT = "run 'ulimit -c unlimited' before you start the JVM"
_SET_PATTERN = "have an administrator run 'sysctl kernel.core_pattern=core'"


def on_linux() -> str:
    try:
        with open(LINUX_PATTERN) as setting:
            pattern = setting.read().strip()
    except OSError as error:
        raise InputError(f"{LINUX_PATTERN} cannot be read: {error.strerror}", "mount /proc") from None
    if not pattern:
        raise InputError("kernel.core_pattern is empty", _SET_PATTERN)
    if not pattern.startswith(("|", "@")):
        return _to_file(pattern, _SMALLEST_USEFUL)
    # The kernel starts a collector on the host, so a container cannot tell whether it is there.
    collector = (pattern.lstrip("|@").split() or ["nothing"])[0]
    if collector in ("/bin/false", "/usr/bin/false", "/bin/true", "/usr/bin/true", "nothing"):
        raise InputError(f"cores are thrown away, as kernel.core_pattern is {pattern}", _SET_PATTERN)
    where = f"cores go to {collector} ({_COLLECTORS.get(os.path.basename(collector), 'see its manual')})"
    # The kernel applies no limit to a collector, but tells it one for %c.
    return _within_limit(where, _SMALLEST_USEFUL) if "%c" in pattern else where


def on_macos() -> str:
    said, _ = output_of("sysctl", "-n", "kern.coredump", "kern.corefile", fix="put /usr/sbin on PATH")
    is_on, _, pattern = said.strip().partition("\n")
    if is_on == "0":
        raise InputError("cores are turned off", "run 'sudo sysctl kern.coredump=1'")
    # The kernel writes no core at all if the limit is below the process's virtual size, which is vast.
    return _to_file(pattern or "/cores/core.%P", None)


def _to_file(pattern: str, enough: int | None) -> str:
    if not os.path.isabs(pattern):
        return _within_limit(f"cores go to {pattern} in the JVM's working folder", enough)
    folder = os.path.dirname(pattern.partition("%")[0])
    if not os.path.isdir(folder):
        fix = f"make it with 'sudo mkdir -m 1777 {folder}', and {_LIFT_LIMIT}"
        raise InputError(f"cores go to {pattern}, but there is no folder {folder}", fix)
    if not os.access(folder, os.W_OK | os.X_OK) and "%" not in os.path.dirname(pattern):
        fix = f"get that right, as with 'sudo chmod 1777 {folder}', and {_LIFT_LIMIT}"
        raise InputError(f"cores go to {pattern}, but you may not write to {folder}", fix)
    return _within_limit(f"cores go to {pattern}", enough)


def _within_limit(where: str, enough: int | None) -> str:
    """Checks the limit on a core's size. `enough` is the least limit that serves, and None if only no limit does."""
    soft, hard = resource.getrlimit(resource.RLIMIT_CORE)
    if soft == resource.RLIM_INFINITY:
        return where
    if enough is not None and soft >= enough:
        return f"{where}, and are cut at {amount(soft)}"
    fix = _LIFT_LIMIT
    if hard != resource.RLIM_INFINITY:
        fix = f"raise the hard limit, as in /etc/security/limits.conf or with Docker's --ulimit core=-1; then {fix}"
    raise InputError(f"{where}, but a limit of {amount(soft)} leaves none that can be used", fix)
