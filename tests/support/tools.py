"""JDKs, debuggers and other programs. One that is missing is installed or fails the test; nothing skips."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.support.cache import CHECKOUT, cached, exclusive

LTS_JDKS = (8, 11, 17, 21, 25)
INSTALLS_TOOLS = "JSTACK_WALK_INSTALLS_TOOLS"  # set for a slice of the wide tests


def run(*command, check=True, timeout=300, **options):
    """Runs a command to its end and returns its text; a failure shows what it printed."""
    words = [str(word) for word in command]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace", timeout=timeout, **options)
    if check and done.returncode:
        raise AssertionError(f"{shlex.join(words)} exited with {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr}")
    return done


def conda_environment(name, *specs, platform=None):
    """A cached folder with these conda-forge packages installed in it, for this machine or a platform like win-64."""

    @exclusive("conda")  # two installers at once read each other's half-written index
    def install(folder):
        if shutil.which("micromamba"):
            folder.rmdir()
            channel = "--override-channels", "-c", "conda-forge", *(["--platform", platform] if platform else [])
            run("micromamba", "create", "-qy", "-p", folder, *channel, *specs, timeout=900)
        else:
            asyncio.run(_install_with_rattler(folder, specs, platform))

    return cached(name, install)


async def _install_with_rattler(folder, specs, platform):
    import rattler

    machine = [] if platform else rattler.VirtualPackage.detect()
    platform = rattler.Platform(platform) if platform else rattler.Platform.current()
    records = await rattler.solve(["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=machine)
    await rattler.install(records, target_prefix=folder, platform=platform, show_progress=False)


def jdk(version):
    """JAVA_HOME of conda-forge's JDK of this version. A path is taken to be a JAVA_HOME already."""
    if not isinstance(version, int):
        return Path(version).resolve()
    folder = conda_environment(f"jdks/{version}", f"openjdk={version}")
    return folder / "lib/jvm" if (folder / "lib/jvm").is_dir() else folder


def program(name):
    """A program on PATH, under its own name or the newest of names like lldb-19."""
    if os.environ.get(INSTALLS_TOOLS) and not shutil.which(name):
        _install_tool(name)
    if found := shutil.which(name):
        return Path(found)
    numbered = [
        (int(match[1]), path)
        for folder in os.get_exec_path()
        for path in Path(folder).glob(f"{name}-*")
        if (match := re.fullmatch(rf"{re.escape(name)}-(\d+)", path.name))
    ]
    assert numbered, f"{name} is not installed; scripts/test installs it"
    return max(numbered)[1]


@exclusive("system-packages")
def _install_tool(name):
    """Installs a tool of the wide tests, in a session of its own: cutting off the test must not cut off dpkg."""
    command = "bash", "-c", 'source scripts/setup.sh; install_tool "$0"', name
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(command, cwd=CHECKOUT, start_new_session=True, **quiet).wait()


def gdb():
    return program("gdb")


def lldb():
    return program("lldb")


def current_gdb():
    return conda_environment("tools/gdb", "gdb>=16") / "bin/gdb"


def gdb_with_python39():
    return conda_environment("tools/gdb-python39", "gdb", "python=3.9") / "bin/gdb"


def actionlint():
    return conda_environment("tools/actionlint", "actionlint") / "bin/actionlint"
