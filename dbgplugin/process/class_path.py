"""Finds a process's class path in its command line and environment."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from dbgplugin.formats.files import File
from dbgplugin.model import host
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.target import Target
from dbgplugin.process import windows_command_line

_MOST_BYTES = 2 << 20  # of arguments and variables, which is also Linux's usual limit
_OPTIONS = ("-cp", "-classpath", "--class-path", "-jar")
_MODULE_OPTIONS = ("-p", "--module-path")
_PREFIXES = ("CLASSPATH=", "-Djava.class.path=", "--class-path=", "-javaagent:")


def class_path(target: Target) -> list[str]:
    """Lists the entries. It reads the target itself, so a slim core keeps none of the command line."""
    if target.arch.os == "windows":
        return _on_windows(target)
    words = host.decode_path(_top_of_first_stack(target)).split("\0")
    folder = next((word.removeprefix("PWD=") for word in words if word.startswith("PWD=")), "")
    words = [part for word in words for part in (_arguments_in(folder, word[1:]) if word[:1] == "@" else [word])]
    entries = [entry for value in _values(words) for entry in value.split(":")]
    # PWD is stale if whatever started the JVM changed its folder, so an entry is also given as it was written.
    mapped = (mapping.path for mapping in target.mappings() if mapping.path and mapping.path.endswith(".jar"))
    return list(dict.fromkeys([*(posixpath.join(folder, entry) for entry in entries), *entries, *mapped]))


def _on_windows(target: Target) -> list[str]:
    import ntpath

    folder, words = windows_command_line.command_line(target)
    return [ntpath.normpath(ntpath.join(folder, entry)) for value in _values(words, ";") for entry in value.split(";")]


def _values(words: Sequence[str], separator: str = ":") -> Iterator[str]:
    for option, word in zip(["", *words], words):
        if option in _OPTIONS:
            yield word
        elif option in _MODULE_OPTIONS:
            yield from (f"{entry}{separator}{entry}/*" for entry in word.split(separator))
        elif prefix := next((prefix for prefix in _PREFIXES if word.startswith(prefix)), None):
            yield word.removeprefix(prefix).partition("=")[0]


def _arguments_in(folder: str, path: str) -> list[str]:
    with suppress(OSError, ValueError, TargetError):
        file = File(host.join("", posixpath.join(folder, path)))
        return shlex.split(host.decode_path(file.head(_MOST_BYTES)), comments=True)
    return []


def _top_of_first_stack(target: Target) -> bytes:
    """Reads the top of the first thread's stack.

    A core does not say which mapping that is, but no other writable one lies higher.
    """
    writable = [m for m in target.mappings() if m.path == "[stack]" or (not m.path and "w" in (m.permissions or ""))]
    stack = next((mapping for mapping in writable if mapping.path), writable[-1] if writable else None)
    pages = range(max(stack.start, stack.end - _MOST_BYTES), stack.end, PAGE_SIZE) if stack else ()
    return b"".join(attempt(partial(target.read, page, PAGE_SIZE)) or b"\0" for page in pages)
