"""The releases, taken from this repository's history, to be run beside the checkout."""

import os
import sys

from tests.support.cache import CHECKOUT, cached
from tests.support.tools import run

FIRST_RELEASE, LAST_RELEASE = RELEASES = "ee2cb85", "61aae79"


def release_folder(commit=LAST_RELEASE):
    def extract(folder):
        run("git", "archive", "-o", folder / "source.tar", commit, "dbgplugin", cwd=CHECKOUT)
        run("tar", "-xf", "source.tar", cwd=folder)
        run(sys.executable, "-m", "compileall", "-q", folder)

    return cached(f"releases/{commit}", extract)


def python_with(folder, *arguments):
    """What Python prints with the package in this folder. Paths among the arguments must be absolute."""
    return run(sys.executable, *arguments, cwd=folder, env={**os.environ, "PYTHONPATH": str(folder)}).stdout


def released(*words, commit=LAST_RELEASE):
    """What the release's `jstack-walk` prints."""
    return python_with(release_folder(commit), "-m", "dbgplugin", *words)
