"""Starts a program as a container's runtime would. Run it in a new mount namespace.

Usage: enter_root.py SETTINGS PROGRAM ARGUMENT..., where SETTINGS is JSON with the arguments of `enter`.
"""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_PDEATHSIG, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 1, 24, 38
MNT_DETACH = 2
SIGKILL = 9


def enter(root, mounts, user, capabilities):
    """`mounts` gives the source of each folder inside. `capabilities` are the numbers of those that root keeps."""
    last = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
    subprocess.run(["mount", "--bind", root, root], check=True)
    for inside, source in {**mounts, "/dev": "/dev", "/proc": None}.items():
        os.makedirs(root + inside, exist_ok=True)
        how = ["--rbind", source] if source else ["-t", "proc", "proc"]
        subprocess.run(["mount", *how, root + inside], check=True)
    os.makedirs(root + "/old", exist_ok=True)
    assert LIBC.pivot_root(os.fsencode(root), os.fsencode(root + "/old")) == 0
    os.chdir("/tmp")
    assert LIBC.umount2(b"/old", MNT_DETACH) == 0
    for number in set(range(last + 1)) - set(capabilities):
        assert LIBC.prctl(PR_CAPBSET_DROP, number, 0, 0, 0) == 0
    if user:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    LIBC.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    LIBC.prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0)  # a change of user has cleared it


if __name__ == "__main__":
    enter(**json.loads(sys.argv[1]))
    os.execv(sys.argv[2], sys.argv[2:])
