"""Finds native libraries inside jars. A program unpacks one to a temporary file, loads it and deletes it."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape, iglob
from itertools import islice
from typing import IO
from urllib.parse import unquote

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.files import File, from_bytes
from dbgplugin.formats.pe import headers as pe
from dbgplugin.model import host
from dbgplugin.model.descriptor import Arch, LibraryFormat
from dbgplugin.model.errors import TargetError

MAX_JARS = 5000
MAX_UNPACKED = 4 << 30  # bytes, from all jars together
_ARCHIVES = (".jar", ".war", ".ear", ".aar")
_LIBRARY = re.compile(r"\.(so|dylib|jnilib|dll|DLL)(\.[\d.]+)?$")
_MAY_HOLD_ONE = re.compile(rb"\.(so|dylib|jnilib|dll|DLL|jar|war)")
_END_OF_DIRECTORY, _END_SIZE, _LONGEST_COMMENT = b"PK\5\6", 22, 0xFFFF
_HEADERS = 4096
_LARGEST_MANIFEST = 1 << 20
_MANIFESTS_READ = 8  # a program that lists its jars in a manifest names few itself
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, TargetError)


def jars_among(entries: Iterable[str]) -> list[str]:
    """Lists the jars that entries of a class path stand for, with those that their manifests add."""
    waiting = [path for entry in entries for path in (_jars_in(entry[:-1]) if entry.endswith("*") else [entry])]
    named = list(islice(filter(_is_jar, dict.fromkeys(map(os.path.abspath, waiting))), MAX_JARS))
    listed = (os.path.abspath(other) for path in named[:_MANIFESTS_READ] for other in _listed_in_manifest(path))
    return list(dict.fromkeys([*named, *islice(filter(_is_jar, listed), MAX_JARS)]))


def _is_jar(path: str) -> bool:
    return path.lower().endswith(_ARCHIVES) and os.path.isfile(path)


def _jars_in(folder: str) -> list[str]:
    return sorted(islice(iglob(os.path.join(escape(folder), "*.[jJ][aA][rR]")), MAX_JARS))


def _listed_in_manifest(path: str) -> list[str]:
    with suppress(KeyError, *_DAMAGE), zipfile.ZipFile(path) as jar, jar.open("META-INF/MANIFEST.MF") as manifest:
        text = re.sub(r"\r?\n ", "", manifest.read(_LARGEST_MANIFEST).decode(errors="replace"))
        if found := re.search(r"^Class-Path: (.*)", text, re.MULTILINE):
            return [host.join(os.path.dirname(path), unquote(word)) for word in found[1].split()]
    return []


class Unpacker:
    """Unpacks libraries into temporary files that have no name, so nothing is left behind."""

    def __init__(self, arch: Arch) -> None:
        self._arch = arch
        self._room = MAX_UNPACKED

    def libraries_in(self, path: str) -> Iterator[File]:
        """Gives each library for this CPU, also from a jar within the jar. A damaged jar has none."""
        with suppress(*_DAMAGE), open(path, "rb") as file:
            yield from self._libraries(file, path, is_nested=False)

    def _libraries(self, file: IO[bytes], name: str, is_nested: bool) -> Iterator[File]:
        if not _may_hold_library(file):
            return
        with zipfile.ZipFile(file) as jar:
            for member in jar.infolist():
                inner = f"{name}!/{member.filename}"
                with suppress(*_DAMAGE):
                    if _LIBRARY.search(member.filename) and self._is_for_this_cpu(jar, member):
                        with self._unpacked(jar, member) as copy:
                            library = File(inner, os.dup(copy.fileno()))
                        yield library
                    elif member.filename.endswith(_ARCHIVES) and not is_nested:
                        with self._unpacked(jar, member) as copy:
                            yield from self._libraries(copy, inner, is_nested=True)

    def _is_for_this_cpu(self, jar: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
        with jar.open(member) as packed:
            head = packed.read(_HEADERS)
        if self._arch.library_format is LibraryFormat.PE:
            return bool(pe.Image(from_bytes(member.filename, head)))
        if self._arch.library_format is LibraryFormat.MACH_O:  # a library there may hold code for several CPUs
            return not head.startswith((elf.MAGIC, b"MZ"))
        return elf.read_header(from_bytes(member.filename, head)).machine == self._arch.elf_machine

    def _unpacked(self, jar: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
        if member.file_size > self._room:  # zipfile gives no more than the size that is stated
            raise ValueError(f"{member.filename} is too large")
        self._room -= member.file_size
        copy = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
        with jar.open(member) as packed:
            shutil.copyfileobj(packed, copy)
        copy.flush()
        return copy


def _may_hold_library(file: IO[bytes]) -> bool:
    """Searches the bytes of the jar's directory, which is far quicker than parsing it."""
    size = file.seek(0, os.SEEK_END)
    start = file.seek(max(size - _END_SIZE - _LONGEST_COMMENT, 0))
    tail = file.read()
    at = tail.rfind(_END_OF_DIRECTORY)
    if at < 0:
        return False
    length = int.from_bytes(tail[at + 12 : at + 16], "little") + 100  # a large jar has two more records
    file.seek(max(start + at - length, 0))
    return _MAY_HOLD_ONE.search(file.read(length)) is not None
