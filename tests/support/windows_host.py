"""This checkout as a program of Windows' Python, under Wine."""

import sys
from contextlib import suppress
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement

from tests.support import windows
from tests.support.cache import CHECKOUT, cached, digest
from tests.support.programs import Program
from tests.support.tools import run
from tests.support.windows import USUAL_PYTHON, windows_path


def pip_for_windows(command, version, *options):
    """Runs Linux's pip on the dependencies that Windows needs. It would judge their markers by this machine."""
    machine = {"sys_platform": "win32", "platform_machine": "AMD64", "python_version": version, "extra": ""}
    wanted = [Requirement(line) for line in requires("jstack-walk")]
    names = [f"{one.name}{one.specifier}" for one in wanted if not one.marker or one.marker.evaluate(machine)]
    wheels = "--only-binary=:all:", "--platform=win_amd64", f"--python-version={version}"
    run(sys.executable, "-m", "pip", command, "-q", *wheels, *options, *names, "colorama", timeout=900)


def dependencies(version=USUAL_PYTHON):
    def install(folder):
        pip_for_windows("install", version, "--no-compile", "--target", folder)

    return cached(f"windows/packages-{version}-{digest(requires('jstack-walk'))}", install)


def wine(*command, env=None, **options):
    """Makes up for what Wine lacks. numpy needs Microsoft's own C runtime, which lies beside conda-forge's Python."""
    overrides = f"{windows.environment()['WINEDLLOVERRIDES']};ucrtbase=n,b"
    return windows.wine(*command, env={"WINEDLLOVERRIDES": overrides, **(env or {})}, **options)


def interpreter(version=USUAL_PYTHON):
    found = windows.python(version)
    stand_in = windows.build(Program(("bcryptprimitives.c",))) / "bcryptprimitives.dll"
    with suppress(FileExistsError):
        found.with_name(stand_in.name).symlink_to(stand_in)
    return found


def python(*arguments, version=USUAL_PYTHON, env=None, **options):
    path = f"{windows_path(CHECKOUT)};{windows_path(dependencies(version))}"
    return wine(interpreter(version), *arguments, env={"PYTHONPATH": path, **(env or {})}, **options)


def jstack_walk(*arguments, status=0, **options):
    """As cli.jstack_walk. Each Path is given as Windows writes it."""
    words = [windows_path(word) if isinstance(word, Path) else word for word in arguments]
    done = python("-m", "dbgplugin", *words, check=False, **options)
    assert "Traceback (most recent call last)" not in done.stdout + done.stderr, done.stdout[-4000:] + done.stderr
    assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr}"
    return done
