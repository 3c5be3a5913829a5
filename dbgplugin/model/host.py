"""Hides what differs between the systems that jstack-walk itself runs on: Windows, and Linux or macOS.

Nothing here concerns the system that the JVM ran on, which `arch` describes.
"""

from __future__ import annotations

import errno
import os
import signal
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

IS_WINDOWS = sys.platform == "win32"
CAN_FORK = HAS_FILE_MODES = CAN_DEBUG = not IS_WINDOWS
MOST_WORKERS = 61 if IS_WINDOWS else sys.maxsize  # Windows waits for only so many handles at once
BROKEN_PIPE_STATUS = 128 + 13  # as if ended by SIGPIPE
DESCRIPTORS = "/dev/fd/"  # with a number, names a file that is open; `open_regular` understands it on Windows too

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import re
    from ctypes import wintypes
    from threading import Lock

    KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGBREAK)
    ENDING_SIGNALS = (*KEYBOARD_SIGNALS, signal.SIGTERM)
    # Source code for a child process. After die_after(1), the child ends in a second; die_after(0) cancels that.
    DEADLINE_SOURCE = """
from faulthandler import dump_traceback_later
def die_after(seconds): dump_traceback_later(seconds or 1e6, exit=True)
"""
    CHILD_FLAGS = 0x0800_0000  # CREATE_NO_WINDOW: no console, so none pops up and no Ctrl-C arrives

    _FSCTL_SET_SPARSE = 0x900C4
    _ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4
    _TOKEN_QUERY, _TOKEN_USER, _OWN_PROCESS = 8, 1, -1
    _PROTECTED_DACL = 0x8000_0004
    _kernel32 = ctypes.WinDLL("kernel32")
    _position = Lock()  # Windows has no pread, so a read moves the position that all threads share
    _UNFIT = re.compile(r'[\x00-\x1f<>:"|?*\\\udc80-\udcff]')
    _DEVICE = re.compile(r"(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[\d\xb9\xb2\xb3]) *(\.|$)", re.IGNORECASE)

    def _handle(descriptor: int) -> wintypes.HANDLE:
        return wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))

    def open_regular(path: str) -> int:
        if path.startswith(DESCRIPTORS) and (number := path.removeprefix(DESCRIPTORS)).isdecimal():
            _check_regular(os.fstat(descriptor := int(number[:9])), path)
            return os.dup(descriptor)
        _check_regular(os.stat(path), path)
        return os.open(path, os.O_RDONLY | os.O_BINARY)

    def open_pipe(path: str, patience: float) -> int:
        return os.open(path, os.O_RDONLY | os.O_BINARY)

    def read_at(descriptor: int, size: int, offset: int, /) -> bytes:
        with _position:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)

    def write_at(descriptor: int, data: bytes, offset: int, /) -> int:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.write(descriptor, data)

    def allow_holes(descriptor: int) -> None:
        done = ctypes.byref(wintypes.DWORD())
        _kernel32.DeviceIoControl(_handle(descriptor), _FSCTL_SET_SPARSE, None, 0, None, 0, done, None)

    def extend(descriptor: int, size: int, /) -> None:
        if size > os.lseek(descriptor, 0, os.SEEK_END):  # os.ftruncate would write every zero
            write_at(descriptor, b"\0", size - 1)

    def make_private(path: str) -> None:
        security, token = ctypes.WinDLL("advapi32"), wintypes.HANDLE()
        user, name, rights = (ctypes.c_void_p * 32)(), wintypes.LPWSTR(), ctypes.c_void_p()
        security.OpenProcessToken(wintypes.HANDLE(_OWN_PROCESS), _TOKEN_QUERY, ctypes.byref(token))
        security.GetTokenInformation(token, _TOKEN_USER, user, ctypes.sizeof(user), ctypes.byref(wintypes.DWORD()))
        security.ConvertSidToStringSidW(ctypes.c_void_p(user[0]), ctypes.byref(name))
        text = f"D:P(A;;FA;;;{name.value})(A;;FA;;;SY)(A;;FA;;;BA)"  # the user, the system and its administrators
        if security.ConvertStringSecurityDescriptorToSecurityDescriptorW(text, 1, ctypes.byref(rights), None):
            security.SetFileSecurityW(path, wintypes.DWORD(_PROTECTED_DACL), rights)  # FAT has no rights to set
        _kernel32.LocalFree(rights)
        _kernel32.LocalFree(name)
        _kernel32.CloseHandle(token)

    def plain_name(part: str) -> str:
        name = _UNFIT.sub("_", part)
        if name.endswith((".", " ")) and name not in (".", ".."):  # Windows would drop these, and make ".. " a ".."
            name += "_"
        return f"_{name}" if _DEVICE.match(name) else name

    def join(folder: str, recorded: str, /) -> str:
        drive = recorded[:2] if re.match(r"[A-Za-z]:[/\\]", recorded) else ""
        parts = re.split(r"[/\\]+", recorded.removeprefix(drive))
        names = [part if part in ("*", "") else plain_name(part) for part in parts]  # a class path's last may be *
        path = drive + "/".join(names)
        return path if path.startswith(f"{drive}/") else os.path.join(folder, path)

    def decode_path(recorded: bytes, /) -> str:
        return recorded.decode("utf-8", "surrogateescape")

    def expand_wildcards(words: Sequence[str]) -> tuple[str, ...]:
        from glob import glob

        def matches(word: str) -> list[str]:
            prefix = word[:4] if word.startswith("\\\\?\\") else ""
            if not {"*", "?"}.intersection(pattern := word.removeprefix(prefix)):
                return [word]
            return sorted(prefix + path for path in glob(pattern.replace("[", "[[]"))) or [word]

        return tuple(path for word in words for path in matches(word))

    def is_terminal(stream: IO[str]) -> bool:
        with suppress(OSError, ValueError):  # NUL passes for a terminal with isatty, and an old console has no colours
            console, mode = _handle(stream.fileno()), wintypes.DWORD()
            if _kernel32.GetConsoleMode(console, ctypes.byref(mode)):
                return bool(_kernel32.SetConsoleMode(console, mode.value | _ENABLE_VIRTUAL_TERMINAL_PROCESSING))
        return False

    def is_broken_pipe(error: OSError) -> bool:
        is_pipe = stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
        return error.errno == errno.EPIPE or (error.errno == errno.EINVAL and error.filename is None and is_pipe)

    def signal_main_thread(number: int) -> None:
        signal.raise_signal(number)

else:
    KEYBOARD_SIGNALS = (signal.SIGINT,)
    ENDING_SIGNALS = (*KEYBOARD_SIGNALS, signal.SIGTERM, signal.SIGHUP)
    DEADLINE_SOURCE = """
import _signal, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def die_after(seconds): _signal.setitimer(_signal.ITIMER_VIRTUAL, seconds)
"""
    CHILD_FLAGS = 0

    read_at, write_at, extend = os.pread, os.pwrite, os.ftruncate
    decode_path = os.fsdecode  # of a path that the target recorded, whose bytes may be anything

    def open_regular(path: str) -> int:
        """Opens a regular file for reading. Opening a device or a FIFO could hang, or act on the device."""
        _check_regular(os.stat(path), path)
        return os.open(path, os.O_RDONLY)

    def open_pipe(path: str, patience: float) -> int:
        """Opens a named pipe for reading, and waits no more than so many seconds for a writer."""
        import select

        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        select.select([descriptor], [], [], patience)
        os.set_blocking(descriptor, True)  # a read now waits only while there is a writer
        return descriptor

    def allow_holes(descriptor: int) -> None:
        """Lets the parts of a new file that are never written take no room."""

    def make_private(path: str) -> None:
        """Lets only this user read a file."""
        with suppress(OSError):  # FAT has no rights to set
            os.chmod(path, 0o600)

    def plain_name(part: str) -> str:
        """Changes one part of a path so that it names a file: no drive, device or stream, and nothing forbidden."""
        return part

    def join(folder: str, recorded: str, /) -> str:
        """Joins a folder and a path from the target, as os.path.join does.

        On Windows the result is never a device, and is a network share only if the folder is: just to look at a share
        sends the user's credentials to its server.
        """
        return os.path.join(folder, recorded)

    def expand_wildcards(words: Sequence[str]) -> tuple[str, ...]:
        """Expands * and ? where the shell has not. A pattern that matches nothing stays."""
        return tuple(words)

    def is_terminal(stream: IO[str]) -> bool:
        """Tells whether a stream is a terminal, and makes that ready for colours."""
        return stream.isatty()

    def is_broken_pipe(error: OSError) -> bool:
        """Tells whether an error means that the reader of standard output has gone."""
        return error.errno == errno.EPIPE

    def signal_main_thread(number: int) -> None:
        """Has the main thread run this process's handler of a signal."""
        import threading

        signal.pthread_kill(threading.main_thread().ident or 0, number)


def _check_regular(status: os.stat_result, path: str) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "Not a regular file", path)


def prepare_output() -> None:
    """Makes any text printable. On Windows, files and pipes get the same bytes as elsewhere: UTF-8, and LF alone."""
    for stream in sys.stdout, sys.stderr:
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
            if IS_WINDOWS and not stream.isatty():
                encoding = None if os.environ.get("PYTHONIOENCODING") else "utf-8"
                reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
