"""The descriptors of CPUs and of the systems on them. A CPU that several systems use has a file of its own."""

from __future__ import annotations

import re

from dbgplugin.arch import darwin, windows
from dbgplugin.arch.linux_aarch64 import LINUX_AARCH64
from dbgplugin.arch.linux_arm import LINUX_ARM
from dbgplugin.arch.linux_i386 import LINUX_I386
from dbgplugin.arch.linux_mips64el import LINUX_MIPS64EL
from dbgplugin.arch.linux_ppc64le import LINUX_PPC64LE
from dbgplugin.arch.linux_s390x import LINUX_S390X
from dbgplugin.arch.linux_x86_64 import LINUX_X86_64
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import InputError

ARCHES = (LINUX_X86_64, LINUX_AARCH64, LINUX_PPC64LE, LINUX_S390X, LINUX_I386, LINUX_ARM, LINUX_MIPS64EL)


def by_name(name: str, os: str = "linux") -> Arch:
    """The descriptor for a CPU as the JSON report or a debugger spells it, or an InputError."""
    arches: tuple[Arch, ...] = ARCHES
    if os == "darwin":
        arches = darwin.ARCHES
    elif os == "windows":
        arches = windows.ARCHES
    for arch in arches:
        if arch.os == os and re.fullmatch(f"{arch.name}|{arch.other_names or arch.name}", name):
            return arch
    raise unsupported(name)


def unsupported(cpu: str) -> InputError:
    known = ", ".join(dict.fromkeys(arch.name for arch in ARCHES))
    return InputError(f"the CPU {cpu} is not supported (only {known} are)", "try the JDK's own `jhsdb jstack`")
