"""Makes a file no more readable than those that it was made from."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress

from dbgplugin.model import host
from dbgplugin.model.records import NamedTuple

_ACCESS_LIST = "system.posix_acl_access"
_UNCHANGED = -1


class Permissions(NamedTuple):
    mode: int
    owner: int = _UNCHANGED
    group: int = _UNCHANGED

    @classmethod
    def of(cls, path: str) -> Permissions:
        status = os.stat(path)
        # With an access list, as on systemd's cores, the mode no longer says what the group and the others may do.
        mode = status.st_mode & stat.S_IRWXU if _has_access_list(path) else status.st_mode
        return cls(mode, status.st_uid, status.st_gid)


PRIVATE = Permissions(0o600)


def restrict(descriptor: int, sources: Sequence[Permissions]) -> None:
    """Gives an open file the rights that the umask and all its sources allow, and their owner and group if it can."""
    if not host.HAS_FILE_MODES:
        return  # it stays as private as it was made
    owners, groups = {source.owner for source in sources}, {source.group for source in sources}
    with suppress(OSError):
        owner = owners.pop() if len(owners) == 1 and os.geteuid() == 0 else _UNCHANGED
        os.fchown(descriptor, owner, groups.pop() if len(groups) == 1 else _UNCHANGED)
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(descriptor, _ACCESS_LIST)  # which the folder may have passed on
    umask = os.umask(0o077)
    os.umask(umask)
    mode, group = 0o666 & ~umask, os.fstat(descriptor).st_gid
    for source in sources:
        mode &= source.mode if source.group == group else _for_another_group(source.mode)
    os.fchmod(descriptor, mode | stat.S_IRUSR)


def _for_another_group(mode: int) -> int:
    """Gives the group and the others only what both had, since anyone may now be in either."""
    shared = mode & (mode >> 3) & stat.S_IRWXO
    return (mode & stat.S_IRWXU) | (shared << 3) | shared


def _has_access_list(path: str) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return _ACCESS_LIST in os.listxattr(path)
    return False
