"""Finds the JDK's own `java` behind Apple's stub or a version manager's script. A debugger can start neither."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Sequence

from dbgplugin.model.errors import InputError

_PATIENCE_SECONDS = 60
_NAMING_A_PROCESS = ("-n", "--attach-name")  # lldb's options
INSTALL_A_JDK = "install a JDK, and put its bin folder on PATH"


def real_launcher(java: str) -> str:
    """Gives the path of the launcher that this name or path leads to, or raises InputError."""
    path = shutil.which(java)
    if path is None:
        raise InputError(f"there is no program {java}", INSTALL_A_JDK)
    if _is_in_a_jdk(real := os.path.realpath(path)):
        return real
    command = path, "-XX:-UsePerfData", "-XshowSettings:properties", "-version"
    try:
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS).stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{path} does not run: {error}", INSTALL_A_JDK) from None
    home = re.search(rb"^ +java\.home = (.+)$", said, re.MULTILINE)
    if home is None:
        words = said.decode(errors="replace").strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{path} starts no JVM" + (f": {words}" if words else ""), INSTALL_A_JDK)
    return os.path.join(os.fsdecode(home[1]), "bin", "java")


def _is_in_a_jdk(path: str) -> bool:
    home = glob.escape(os.path.dirname(os.path.dirname(path)))
    # JDK 8 has it under jre, in a folder for the CPU.
    return any(glob.glob(os.path.join(home, folder, "jvm.cfg")) for folder in ("lib", "lib/*", "jre/lib", "jre/lib/*"))


def with_real_launcher(words: Sequence[str]) -> list[str]:
    """Replaces the `java` among a debugger's arguments, if it only passes on to a launcher."""
    for at, word in enumerate(words):
        if word in ("java", "/usr/bin/java") and not (at and words[at - 1] in _NAMING_A_PROCESS):
            path = shutil.which(word)
            if (
                path
                and not os.path.isfile(os.path.join(os.curdir, "java"))
                and not _is_in_a_jdk(os.path.realpath(path))
            ):
                return [*words[:at], real_launcher(word), *words[at + 1 :]]
            break
        if os.path.basename(word) == "java" or (at and words[at - 1] in ("--", "--args")):
            break  # the program has been named, and the rest are its own arguments
    return list(words)
