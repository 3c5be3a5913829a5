"""Runs a command on a pseudo-terminal."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
from contextlib import suppress


def on_terminal(*command, typed="", env=None):
    """All that appears on the screen, escape sequences included."""
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))  # lldb uses no colour without a size
    with subprocess.Popen(
        [str(word) for word in command],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**environment, "TERM": "xterm", **(env or {})},
        start_new_session=True,
    ):
        os.close(theirs)
        os.write(ours, typed.encode())
        screen = b""
        with suppress(OSError):  # how Linux reports that the other end is closed
            while piece := os.read(ours, 1 << 16):
                screen += piece
    os.close(ours)
    return screen.decode(errors="replace")
