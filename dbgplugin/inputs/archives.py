"""Unpacks a tar or zip archive, or what comes through a pipe, into a folder of our own.

Only plain files are made, under names that we have rebuilt, so nothing in an archive can lead out of that folder.
"""

from __future__ import annotations

import atexit
import errno
import filecmp
import os
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from lzma import LZMAError
from typing import IO, Any

from dbgplugin.formats.compression import Expansion
from dbgplugin.formats.files import close_files_under
from dbgplugin.formats.streams import PIECE, as_file, peek, pieces_of, write_sparsely
from dbgplugin.inputs.expanding import MAX_EXPANDED_SIZE, MORE_ROOM, copy_core
from dbgplugin.inputs.kinds import HEAD_SIZE, TAR, ZIP, Role, identify, kinds_in
from dbgplugin.inputs.text import MAX_TEXT_SIZE, decoded
from dbgplugin.model import garbage, host
from dbgplugin.model.errors import InputError

MAX_ENTRIES = 100_000
MAX_SIZE_WITHOUT_CORES = 32 << 30
_MAX_HEADER = 1 << 20  # tar's own record of a name or of a sparse file's holes
_MAX_DIRECTORY = 64 << 20  # zip's list of its entries
_SMALL_ENTRY = 4 << 20
_DEEPEST = 40
_EXTENDED_HEADERS = b"LKxXg"  # the types that only describe the next entry
_UNPACK_IT = "unpack it yourself, and name the core or the log"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError, EOFError, ValueError, OverflowError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def temporary_folder() -> Iterator[str]:
    """Makes a private folder, and removes it even if Ctrl-C or a signal comes while it is being removed."""
    folder = tempfile.mkdtemp(prefix="jstack-walk-")
    try:
        yield folder
    finally:
        try:
            _remove(folder)
        finally:
            if not _remove(folder):  # a caller, or an exception on its way, still has the heap mapped
                atexit.register(_remove, folder)


def _remove(folder: str) -> bool:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):  # Windows removes no file that is open or mapped
        close_files_under(folder)
        garbage.collect()
        shutil.rmtree(folder, ignore_errors=True)
    return not os.path.exists(folder)


class Unpacker:
    """Unpacks the archives of one input, which share the limits."""

    def __init__(self, warnings: list[str], passed_over: list[str], progress: bool) -> None:
        """Takes two lists, to which it adds what it finds damaged and what it leaves out."""
        self._warnings = warnings
        self._passed_over = passed_over
        self._progress = progress
        self._entries = self._size = self._size_without_cores = 0

    def unpack(self, source: IO[bytes], name: str, folder: str, wants_cores: bool) -> None:
        """Makes `folder`, which for a plain pipe is a file. What comes before a cut or damage is kept."""
        self._name, self._folder, self._wants_cores = name, folder, wants_cores
        self._damage: str | None = None
        is_file = stat.S_ISREG(os.fstat(source.fileno()).st_mode)  # on Windows, a pipe claims to be seekable
        start = source.tell() if is_file else None
        if start == 0:
            if self._entries + _leading_small_entries(as_file(iter(Expansion(source)))) > MAX_ENTRIES:
                raise self._too_many()
            source.seek(0)
        stream = Expansion(source)
        head, pieces = peek(iter(stream), HEAD_SIZE)
        try:
            if identify(head) is TAR:
                self._tar(pieces)
            elif identify(head) is not ZIP:
                self._copy(head, pieces, self._folder, MAX_TEXT_SIZE)
            elif start == 0 and not stream.compression:
                self._zip(source)
            else:  # its list of entries comes last
                self._copy(head, pieces, f"{self._folder}.zip", MAX_SIZE_WITHOUT_CORES)
                with open(f"{self._folder}.zip", "rb") as whole:
                    self._zip(whole)
        except OSError as error:
            step = MORE_ROOM if error.errno in _NO_ROOM else "copy it again"
            raise InputError(f"{self._name} cannot be unpacked: {error.strerror or error}", step) from error
        if damage := stream.problem or self._damage:
            self._warnings.append(f"{self._name} {damage}")

    def _copy(self, head: bytes, pieces: Iterator[bytes], path: str, limit: int) -> None:
        with open(path, "wb") as sink:
            host.make_private(path)  # a slim core takes its permissions from here
            if identify(head).role == Role.CORE:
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
                if entry.isreg() and entry.size and (file := archive.extractfile(entry)):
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
            self._damage = self._damage or f"{what} ({error})"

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
        head, pieces = peek(pieces, size if size <= PIECE else 1)
        role = identify(head).role
        self._size_without_cores += 0 if role == Role.CORE else size
        if self._size_without_cores > MAX_SIZE_WITHOUT_CORES:
            limit = f"{MAX_SIZE_WITHOUT_CORES >> 30} GiB"
            raise InputError(f"{self._name} unpacks to more than {limit} beside its cores", _UNPACK_IT)
        if role == Role.CORE and not self._wants_cores:
            self._passed_over.append(f"{self._name}/{name[-200:]} is another core")
        elif role == Role.TEXT and size <= PIECE and not kinds_in(decoded(head)):
            return  # making a file takes longer than looking through a small text
        elif role != Role.UNRELATED:
            first = self._place(name)
            # A tar archive that was added to may have one name several times.
            path = self._place(f"{name} (entry {self._entries})") if os.path.getsize(first) else first
            self._copy(head, pieces, path, size)
            if path != first and filecmp.cmp(first, path, shallow=False):
                os.unlink(path)

    def _place(self, name: str) -> str:
        """Gives the path for an entry's name, where there is then a file."""
        parts = [host.plain_name(part) for part in name.replace("\\", "/").split("/") if part.strip(".")][-_DEEPEST:]
        path = os.path.join(self._folder, *parts)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            open(path, "ab").close()
        except (OSError, ValueError):  # too long, or both a file's name and a folder's
            open(path := os.path.join(self._folder, f"entry {self._entries} of the archive"), "ab").close()
        return path


class _BoundedHeader(tarfile.TarInfo):
    """Refuses a huge extended header, which tarfile would read into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's hook for subclasses
        if self.size < 0 or (self.type in _EXTENDED_HEADERS and self.size > _MAX_HEADER):
            raise tarfile.ReadError(f"a header has a size of {self.size:,}")
        return super()._proc_member(archive)  # type: ignore[misc]


def _leading_small_entries(tar: IO[bytes]) -> int:
    """Counts a tar archive's entries up to its first large one, many times faster than tarfile would refuse them."""
    count = 0
    with suppress(ValueError):
        for _ in range(3 * MAX_ENTRIES):
            header = tar.read(tarfile.BLOCKSIZE)
            size = int(header[124:136].strip(b"\0 "), 8)
            if header[257:262] != b"ustar" or not 0 <= size <= PIECE or count > MAX_ENTRIES:
                break
            if header[156] not in _EXTENDED_HEADERS:
                count += 1
            tar.read(size + -size % tarfile.BLOCKSIZE)
    return count


def _up_to_damage(file: IO[bytes], size: int) -> Iterator[bytes]:
    """Reads in small pieces, since at a cut tarfile drops the last. It complains again at the next entry."""
    with suppress(tarfile.ReadError):
        yield from pieces_of(file, PIECE if size > _SMALL_ENTRY else HEAD_SIZE)


def _directory_size(end: bytes) -> int:
    """Finds the size of a zip's list of entries, which zipfile would read at any length."""
    if (at := end.rfind(b"PK\x06\x06")) >= 0 and end[at + 56 : at + 60] == b"PK\x06\x07":
        return int.from_bytes(end[at + 40 : at + 48], "little")
    at = end.rfind(b"PK\x05\x06")
    return int.from_bytes(end[at + 12 : at + 16], "little") if at >= 0 else 0
