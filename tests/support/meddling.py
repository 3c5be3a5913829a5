"""Runs `jstack-walk ARGUMENTS` with something done to it. Usage: meddling.py WAY... -- ARGUMENTS

at:MOMENT:SIGNAL:PID  sends the signal, to this process if PID is 0, at one of MOMENTS
powerless             gives up all capabilities
no-ptrace             has the kernel refuse each ptrace call, as Yama or a container's filter does
yama:FILE             reads Yama's setting there: the real one is the whole machine's
"""

import ctypes
import errno
import os
import platform
import signal
import struct
import sys

from dbgplugin.frontends.shell import main
from dbgplugin.survey.live import LiveJvm
from dbgplugin.targets.live import access
from dbgplugin.targets.live.pages import Pages
from dbgplugin.targets.live.ptrace import Pause
from dbgplugin.targets.live.running import RunningProcess
from dbgplugin.targets.live.snapshot import Snapshot

# A function, and which of its calls has just returned.
MOMENTS = {
    "dry-run": (RunningProcess, "unpaused", 1),
    "half-stopped": (Pause, "_seize", 20),
    "copied": (Pages, "copy", 2),
    "paused": (Snapshot, "allow", 1),
    "walked": (RunningProcess, "check", 1),
    "between-readings": (LiveJvm, "survey", 1),
}
_PTRACE = {"x86_64": 101, "aarch64": 117}
libc = ctypes.CDLL(None)


def at(moment, name, pid):
    owner, function, left = MOMENTS[moment]
    original = getattr(owner, function)

    def meddled(*arguments):
        nonlocal left
        result = original(*arguments)
        left -= 1
        if left == 0:
            os.kill(int(pid) or os.getpid(), signal.Signals[name])
        return result

    setattr(owner, function, meddled)


def powerless():
    assert libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)) == 0


def no_ptrace():
    load_number, unless_ptrace = (0x20, 0, 0, 0), (0x15, 0, 1, _PTRACE[platform.machine()])
    refuse, allow = (0x06, 0, 0, 0x50000 | errno.EPERM), (0x06, 0, 0, 0x7FFF0000)
    code = b"".join(struct.pack("HBBI", *step) for step in (load_number, unless_ptrace, refuse, allow))
    buffer = ctypes.create_string_buffer(code)
    assert libc.prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
    assert libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(buffer))) == 0  # PR_SET_SECCOMP


def yama(path):
    access.YAMA_SETTING = path


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits deafness
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and so does one under nohup
    divider = sys.argv.index("--")
    for way in sys.argv[1:divider]:
        name, *details = way.split(":")
        {"at": at, "powerless": powerless, "no-ptrace": no_ptrace, "yama": yama}[name](*details)
    sys.exit(main(sys.argv[divider + 1 :]))
