"""Lists the system calls that Linux takes up again after a stop, with nothing for the caller to notice.

Any other call may return early: with EINTR, as epoll_wait does, or with a short count, as write does. Many do so only
for some descriptors or options, such as a socket with a timeout, which /proc does not show. So all count as unsafe.
"""

from __future__ import annotations

from typing import Final

_CPUS = "x86_64", "aarch64", "i386", "arm", "ppc64le", "s390x", "mips64el"
_NO: Final = None
# fmt: off
NUMBERS = {
    "futex":                  (202,  98, 240, 240, 221, 238, 5194),
    "futex_time64":           (_NO, _NO, 422, 422, _NO, _NO,  _NO),
    "nanosleep":              ( 35, 101, 162, 162, 162, 162, 5034),
    "clock_nanosleep":        (230, 115, 267, 265, 248, 262, 5224),
    "clock_nanosleep_time64": (_NO, _NO, 407, 407, _NO, _NO,  _NO),
    "poll":                   (  7, _NO, 168, 168, 167, 168, 5007),
    "restart_syscall":        (219, 128,   0,   0,   0,   7, 5213),  # one of those above, after an earlier stop
    "ppoll":                  (271,  73, 309, 336, 281, 302, 5261),
    "ppoll_time64":           (_NO, _NO, 414, 414, _NO, _NO,  _NO),
    "select":                 ( 23, _NO, _NO, _NO, _NO, 142,  _NO),
    "_newselect":             (_NO, _NO, 142, 142, 142, _NO, 5022),
    "pselect6":               (270,  72, 308, 335, 280, 301, 5260),
    "pselect6_time64":        (_NO, _NO, 413, 413, _NO, _NO,  _NO),
    "pause":                  ( 34, _NO,  29,  29,  29,  29, 5033),
    "rt_sigsuspend":          (130, 133, 179, 179, 178, 179, 5128),
    "waitpid":                (_NO, _NO,   7, _NO,   7, _NO,  _NO),
    "wait4":                  ( 61, 260, 114, 114, 114, 114, 5059),
    "waitid":                 (247,  95, 284, 280, 272, 281, 5237),
    "vfork":                  ( 58, _NO, 190, 190, 189, 190,  _NO),
    "clone":                  ( 56, 220, 120, 120, 120, 120, 5055),
    "clone3":                 (435, 435, 435, 435, 435, 435, 5435),
}
# fmt: on
NO_CALL = -1  # what /proc gives for a thread that is blocked outside any call, as in a page fault


def numbers_on(cpu: str) -> dict[str, int]:
    """Gives the calls' numbers by name. `cpu` is the program's, which may be 32-bit on a 64-bit kernel."""
    column = _CPUS.index(cpu)
    return {name: number for name, row in NUMBERS.items() if (number := row[column]) is not None}
