"""This checkout as a program of Windows' Python, under Wine."""

import subprocess
import sys
from contextlib import suppress
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement

from tests.support import windows
from tests.support.cache import CHECKOUT, cached, digest
from tests.support.programs import Program
from tests.support.terminal import on_terminal
from tests.support.tools import program, run
from tests.support.windows import USUAL_PYTHON, windows_path

# numpy needs more than Wine's C runtime has. Microsoft's own lies beside conda-forge's Python.
# Python 3.12 and later ask WMI what the machine is, and Wine's aborts.
_OVERRIDES = {"WINEDLLOVERRIDES": f"{windows.environment()['WINEDLLOVERRIDES']};ucrtbase=n,b;wbemprox="}


def _needed(version):
    """The dependencies on Windows. Linux's pip would judge their markers by this machine."""
    machine = {"sys_platform": "win32", "platform_machine": "AMD64", "python_version": version, "extra": ""}
    wanted = [Requirement(line) for line in requires("jstack-walk")]
    return [f"{one.name}{one.specifier}" for one in wanted if not one.marker or one.marker.evaluate(machine)]


def pip_for_windows(action, version, *options):
    wheels = "--only-binary=:all:", "--platform=win_amd64", f"--python-version={version}"
    run(sys.executable, "-m", "pip", action, "-q", *wheels, *options, *_needed(version), "colorama", timeout=900)


def dependencies(version=USUAL_PYTHON):
    def install(folder):
        pip_for_windows("install", version, "--no-compile", "--target", folder)

    return cached(f"windows/packages-{version}-{digest(_needed(version))}", install)


def wine(*command, env=None, **options):
    return windows.wine(*command, env={**_OVERRIDES, **(env or {})}, **options)


def interpreter(version=USUAL_PYTHON):
    def claim_windows_10(_):
        """Wine 8 says that it is Windows 7, but its pipes act as later ones do, which would hang multiprocessing."""
        key = r"HKCU\Software\Wine\AppDefaults\python.exe"
        windows.wine("reg", "add", key, "/v", "Version", "/d", "win10", "/f")

    windows.boot()
    cached("windows/wine/python-version", claim_windows_10)
    found = windows.python(version)
    stand_in = windows.build(Program(("bcryptprimitives.c",))) / "bcryptprimitives.dll"
    with suppress(FileExistsError):
        found.with_name(stand_in.name).symlink_to(stand_in)
    return found


def python(*arguments, version=USUAL_PYTHON, env=None, **options):
    return wine(interpreter(version), *arguments, env={**_search_path(version), **(env or {})}, **options)


def _search_path(version):
    return {"PYTHONPATH": f"{windows_path(CHECKOUT)};{windows_path(dependencies(version))}"}


def on_console(*arguments):
    """What a run shows in a console of Wine's, with the escape sequences that Wine draws it with."""
    return on_terminal(program("wine"), interpreter(), *arguments, env=_environment())


def start(*arguments, **options):
    """A running Python. Wine turns SIGINT into Ctrl-C."""
    return subprocess.Popen([program("wine"), interpreter(), *arguments], env=_environment(), **options)


def _environment():
    return windows.environment({**_OVERRIDES, **_search_path(USUAL_PYTHON)})


def downloads():
    return [dependencies, interpreter]


def command(*arguments, temporary=None):
    """Python's arguments for a run of our program. Each Path is given as Windows writes it."""
    words = [windows_path(word) if isinstance(word, Path) else str(word) for word in arguments]
    if temporary is None:
        return ["-m", "dbgplugin", *words]
    setting = f"os.environ['TEMP'] = {windows_path(temporary)!r}"  # Wine puts its own over one that is inherited
    return ["-c", f"import os, runpy; {setting}; runpy.run_module('dbgplugin', run_name='__main__')", *words]


def jstack_walk(*arguments, status=0, temporary=None, **options):
    """As cli.jstack_walk."""
    done = python(*command(*arguments, temporary=temporary), check=False, **options)
    assert "Traceback (most recent call last)" not in done.stdout + done.stderr, done.stdout[-4000:] + done.stderr
    assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr}"
    return done
