"""Folders that are made once and shared by every run and worker on this machine."""

import fcntl
import hashlib
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(
    os.environ.get("JSTACK_WALK_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jstack-walk"
).resolve()


def digest(*parts):
    """A short key. A Path stands for its content, anything else for its repr."""
    key = hashlib.sha256()
    for part in parts:
        key.update(hashlib.sha256(part.read_bytes() if isinstance(part, Path) else repr(part).encode()).digest())
    return key.hexdigest()[:12]


@contextmanager
def exclusive(name):
    """Waits until no other thread or process holds this name."""
    path = CACHE / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name, make):
    """CACHE/name, after `make(folder)` has filled it in this run or an earlier one.

    It is made in place, because cores and conda environments record their own paths.
    """
    folder = CACHE / name
    unfinished = folder.with_name(f".{folder.name}.unfinished")
    with exclusive(name):
        if unfinished.exists() or not folder.exists():
            unfinished.touch()
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            unfinished.unlink()
    return folder
