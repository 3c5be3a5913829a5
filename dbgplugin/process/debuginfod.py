"""A debuginfod client that shares its cache with gdb's."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

MAX_DOWNLOAD = 16 << 30
_DEFAULT_TIMEOUT_SECONDS = 30


class Debuginfod:
    """A server that fails is not asked again, so that it costs one timeout and not one for each library."""

    def __init__(self, servers: Sequence[str], warn: Callable[[str], None]) -> None:
        self._servers = list(servers)
        self._warn = warn

    def fetch(self, build_id: str, kind: str) -> str | None:
        """The path of the `executable` or the `debuginfo` of a build."""
        path = _cache_folder() / build_id / kind
        if os.path.isfile(path) and os.path.getsize(path):  # an empty file is another client's note of a miss
            return str(path)
        for server in list(self._servers):
            try:
                _download(f"{server.rstrip('/')}/buildid/{build_id}/{kind}", path)
                return str(path)
            except (OSError, HTTPException, ValueError) as error:
                if not (isinstance(error, HTTPError) and error.code == 404):
                    self._servers.remove(server)
                    place = server.rpartition("@")[2]  # without any password
                    self._warn(f"cannot download from debuginfod at {place}: {error}; check DEBUGINFOD_URLS")
        return None


def _cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("DEBUGINFOD_CACHE_PATH") or f"{caches}/debuginfod_client")


def _download(url: str, path: Path) -> None:
    timeout = float(os.environ.get("DEBUGINFOD_TIMEOUT") or _DEFAULT_TIMEOUT_SECONDS)
    with urlopen(url, timeout=timeout if timeout > 0 else None) as response:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            partial = Path(scratch, path.name)
            with partial.open("wb") as sink:
                while piece := response.read(1 << 20):
                    sink.write(piece)
                    if sink.tell() > MAX_DOWNLOAD:
                        raise ValueError(f"the file is larger than {MAX_DOWNLOAD} bytes")
                if sink.tell() != int(response.headers.get("Content-Length", sink.tell())):
                    raise ValueError("the file was cut short")
            partial.replace(path)
