"""Runs `jstack-walk ARGUMENTS` as on a machine where the only ELF file or class archive is the second argument."""

import errno
import os
import sys

from dbgplugin.frontends.shell import main


def hide(event, arguments):
    path = arguments[0] if event == "open" else None
    if isinstance(path, str) and path not in (sys.argv[2], os.devnull) and not path.endswith((".py", ".pyc")):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


if __name__ == "__main__":
    sys.addaudithook(hide)
    sys.exit(main(sys.argv[1:]))
