"""Downloads through elfutils' own client, as gdb does: so its cache, settings and checks of signatures all apply."""

from __future__ import annotations

import ctypes
import errno
import os
import time
from collections.abc import Callable
from functools import cached_property
from threading import Thread

_LIBRARY = "libdebuginfod.so.1"
_CAME_WITH_SIGNATURES = "debuginfod_find_metadata"  # both in elfutils 0.192
_SLOW_FAILURE_SECONDS = 3


class Debuginfod:
    """Asks the servers for files. After a slow failure it asks no more, so that all libraries cost one timeout."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._words = os.environ.get("DEBUGINFOD_URLS", "").split()
        self._has_given_up = False

    def fetch(self, build_id: str, kind: str) -> str | None:
        """The path of the `executable` or the `debuginfo` of a build."""
        library = self._library
        if library is None or self._has_given_up:
            return None
        began = time.monotonic()
        results: list[str | int] = []
        # Python handles Ctrl-C and other signals only while its first thread is not in C.
        download = Thread(target=lambda: results.append(_find(library, build_id, kind)), daemon=True)
        download.start()
        download.join()
        if isinstance(results[0], str):
            return results[0]
        if results[0] != errno.ENOENT:
            self._has_given_up = time.monotonic() - began > _SLOW_FAILURE_SECONDS
            self._fail(os.strerror(results[0]), "check DEBUGINFOD_URLS, or set DEBUGINFOD_VERBOSE=1 to see why")
        return None

    @cached_property
    def _library(self) -> ctypes.CDLL | None:
        try:
            library = ctypes.CDLL(_LIBRARY)
        except OSError:
            self._fail(f"{_LIBRARY} was not found", "install libdebuginfod1 or elfutils-debuginfod-client")
            return None
        if "ima:enforcing" in self._words and not hasattr(library, _CAME_WITH_SIGNATURES):
            self._fail(f"this {_LIBRARY} cannot check signatures, as ima:enforcing asks", "it needs elfutils 0.192")
            return None
        library.debuginfod_begin.restype = ctypes.c_void_p
        return library

    def _fail(self, cause: str, next_step: str) -> None:
        places = (word.rpartition("@")[2] for word in self._words if not word.startswith("ima:"))  # no passwords
        self._warn(f"cannot download from debuginfod at {' or '.join(places)}: {cause}; {next_step}")


def _find(library: ctypes.CDLL, build_id: str, kind: str) -> str | int:
    """The file's path in the cache, or an errno."""
    client, path = ctypes.c_void_p(library.debuginfod_begin()), ctypes.c_char_p()
    if not client:
        return errno.ENOMEM
    descriptor: int = library[f"debuginfod_find_{kind}"](client, build_id.encode(), 0, ctypes.byref(path))
    library.debuginfod_end(client)
    if descriptor < 0:
        return -descriptor
    os.close(descriptor)
    found = os.fsdecode(path.value or b"")
    library.free(path)
    return found
