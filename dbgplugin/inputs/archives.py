"""Unpacks a tar or zip archive, or what comes through a pipe, into a folder of our own.

Only plain files are made, under names that we have rebuilt, so nothing in an archive can lead out of that folder.
"""

from __future__ import annotations

import errno
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from lzma import LZMAError
from typing import IO, Any

from dbgplugin.formats.compression import Expansion, compression_of
from dbgplugin.formats.streams import PIECE, as_file, peek, pieces_of, write_sparsely
from dbgplugin.inputs import kinds
from dbgplugin.inputs.expanding import MAX_EXPANDED_SIZE, MORE_ROOM, copy_core
from dbgplugin.model.errors import InputError

MAX_ENTRIES = 100_000
MAX_SIZE_WITHOUT_CORES = 32 << 30
_MAX_HEADER = 1 << 20  # tar's own record of a name or of a sparse file's holes
_MAX_DIRECTORY = 64 << 20  # zip's list of its entries
_SMALL_ENTRY = 4 << 20
_DEEPEST = 40
_UNPACK_IT = "unpack it yourself, and name the core or the log"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError, EOFError, ValueError, OverflowError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Unpacker:
    def __init__(self, name: str, folder: str, progress: bool) -> None:
        """What it makes lies at `folder`: a file for a plain pipe, else a folder."""
        self.warnings: list[str] = []
        self._name = name
        self._folder = folder
        self._progress = progress
        self._entries = self._size = self._size_without_cores = 0

    def unpack(self, source: IO[bytes]) -> None:
        """What comes before a cut or damage is kept."""
        start = source.tell() if source.seekable() else None
        stream = Expansion(source)
        head, pieces = peek(iter(stream), kinds.HEAD_SIZE)
        try:
            if kinds.is_tar(head):
                self._tar(pieces)
            elif not kinds.is_zip(head):
                self._copy(head, pieces, self._folder, kinds.MAX_TEXT_SIZE)
            elif start == 0 and not stream.compression:
                self._zip(source)
            else:  # its list of entries comes last
                self._copy(head, pieces, f"{self._folder}.zip", MAX_SIZE_WITHOUT_CORES)
                with open(f"{self._folder}.zip", "rb") as whole:
                    self._zip(whole)
        except OSError as error:
            step = MORE_ROOM if error.errno in _NO_ROOM else "copy it again"
            raise InputError(f"{self._name} cannot be unpacked: {error.strerror or error}", step) from error
        if stream.problem:
            self.warnings[:] = [f"{self._name} {stream.problem}"]

    def _copy(self, head: bytes, pieces: Iterator[bytes], path: str, limit: int) -> None:
        with open(path, "wb") as sink:
            os.fchmod(sink.fileno(), 0o600)  # a slim core takes its permissions from here
            if kinds.is_core(head):
                copy_core(self._name, pieces, sink.fileno(), self._progress)
            elif any(size > limit for size in write_sparsely(pieces, sink.fileno())):
                raise InputError(f"{self._name} has more than {limit >> 20:,} MiB, and is no core", "save it to a file")

    def _tar(self, pieces: Iterator[bytes]) -> None:
        os.mkdir(self._folder)
        with self._surviving("is a cut or damaged tar archive"):
            self._read_tar(pieces)
        next(pieces, None)  # a compressed file's checksum comes last

    def _read_tar(self, pieces: Iterator[bytes]) -> None:
        with tarfile.open(fileobj=as_file(pieces), mode="r|", bufsize=1 << 16, tarinfo=_BoundedHeader) as archive:
            for entry in archive:
                self._count(entry.size)
                if entry.isreg() and (file := archive.extractfile(entry)):
                    self._entry(entry.name, entry.size, _up_to_damage(file, entry.size))

    def _zip(self, source: IO[bytes]) -> None:
        os.mkdir(self._folder)
        source.seek(max(source.seek(0, os.SEEK_END) - (1 << 17), 0))
        if _directory_size(source.read()) > _MAX_DIRECTORY:
            raise self._too_many()
        with self._surviving("is a cut or damaged zip archive"), zipfile.ZipFile(source) as archive:
            for entry in archive.infolist():
                self._count(entry.file_size)
            for entry in archive.infolist():
                if entry.flag_bits & 1:
                    raise InputError(f"{self._name} is encrypted", _UNPACK_IT)
                with self._surviving(f"has a damaged entry, {entry.filename[-200:]}"), archive.open(entry) as file:
                    self._entry(entry.filename, entry.file_size, pieces_of(file))

    @contextmanager
    def _surviving(self, what: str) -> Iterator[None]:
        try:
            yield
        except NotImplementedError as error:
            raise InputError(f"{self._name} cannot be unpacked: {error}", _UNPACK_IT) from error
        except (*_DAMAGE, RecursionError) as error:
            self.warnings[:] = self.warnings or [f"{self._name} {what} ({error})"]

    def _count(self, size: int) -> None:
        self._entries += 1
        self._size += max(size, 0)
        if self._entries > MAX_ENTRIES:
            raise self._too_many()
        if self._size > MAX_EXPANDED_SIZE:
            raise InputError(f"{self._name} unpacks to more than {MAX_EXPANDED_SIZE >> 40} TiB", _UNPACK_IT)

    def _too_many(self) -> InputError:
        return InputError(f"{self._name} has more than {MAX_ENTRIES:,} entries", _UNPACK_IT)

    def _entry(self, name: str, size: int, pieces: Iterator[bytes]) -> None:
        head, pieces = peek(pieces, 1)
        self._size_without_cores += 0 if kinds.is_any_core(head) else size
        if self._size_without_cores > MAX_SIZE_WITHOUT_CORES:
            limit = f"{MAX_SIZE_WITHOUT_CORES >> 30} GiB"
            raise InputError(f"{self._name} unpacks to more than {limit} beside its cores", _UNPACK_IT)
        of_use = (kinds.is_any_core, kinds.is_library, kinds.is_archive, compression_of)
        is_searched = size <= kinds.MAX_TEXT_SIZE and kinds.is_text(head[: kinds.HEAD_SIZE])
        if is_searched or any(is_of_use(head) for is_of_use in of_use):
            self._copy(head, pieces, self._place(name), size)

    def _place(self, name: str) -> str:
        parts = [part for part in name.replace("\\", "/").split("/") if part.strip(".")][-_DEEPEST:]
        try:
            os.makedirs(os.path.join(self._folder, *parts[:-1]), exist_ok=True)
            with open(path := os.path.join(self._folder, *parts), "wb"):
                return path
        except (OSError, ValueError):  # too long, or both a file's name and a folder's
            return os.path.join(self._folder, f"entry {self._entries} of the archive")


class _BoundedHeader(tarfile.TarInfo):
    """tarfile would read an extended header of any size into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's hook for subclasses
        if self.size < 0 or (self.type in b"LKxXg" and self.size > _MAX_HEADER):
            raise tarfile.ReadError(f"a header has a size of {self.size:,}")
        return super()._proc_member(archive)  # type: ignore[misc]


def _up_to_damage(file: IO[bytes], size: int) -> Iterator[bytes]:
    """At a cut, tarfile drops what was being read. It will complain again as it looks for the next entry."""
    with suppress(tarfile.ReadError):
        yield from pieces_of(file, PIECE if size > _SMALL_ENTRY else kinds.HEAD_SIZE)


def _directory_size(end: bytes) -> int:
    """zipfile would read a list of any length."""
    if (at := end.rfind(b"PK\x06\x06")) >= 0 and end[at + 56 : at + 60] == b"PK\x06\x07":
        return int.from_bytes(end[at + 40 : at + 48], "little")
    at = end.rfind(b"PK\x05\x06")
    return int.from_bytes(end[at + 12 : at + 16], "little") if at >= 0 else 0
