"""Other versions of lldb. Debian's cannot be installed side by side, so they are unpacked into the cache."""

import os
import shlex

from tests.support.cache import cached
from tests.support.tools import conda_environment, lldb, run

_FROM_CONDA = (18, 20, 21)


def lldb_of(version, program="lldb"):
    """None is the system's. `program` may be lldb-dap."""
    if version is None:
        return lldb().resolve().with_name(program)
    if version in _FROM_CONDA:
        return conda_environment(f"tools/lldb{version}", f"lldb={version}") / "bin" / program

    def unpack(folder):
        names = [f"{name}{version}" for name in ("lldb-", "liblldb-", "python3-lldb-", "libllvm", "libclang-cpp")]
        run("apt-get", "download", *names, "libipt2", "python3-six", cwd=folder, timeout=900)
        for package in folder.glob("*.deb"):
            run("dpkg", "-x", package, folder)
            package.unlink()
        home = folder / f"usr/lib/llvm-{version}"
        (library,) = folder.glob(f"usr/lib/*/liblldb-{version}.so.1")
        (module,) = home.glob("lib/python3*/*-packages/lldb/__init__.py")
        (home / "lib/liblldb.so").symlink_to(library)  # the package of version 14 lacks it
        settings = {
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, (library.parent, home / "lib"))),
            "PYTHONPATH": f"{module.parents[1]}{os.pathsep}{folder}/usr/lib/python3/dist-packages",
            "LLDB_DEBUGSERVER_PATH": home / "bin/lldb-server",
        }
        for name in ("lldb", "lldb-dap"):
            words = shlex.join(["env", *(f"{key}={value}" for key, value in settings.items()), f"{home}/bin/{name}"])
            (folder / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            (folder / name).chmod(0o755)

    return cached(f"tools/lldb{version}", unpack) / program
