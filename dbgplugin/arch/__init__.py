"""One descriptor per CPU and operating system."""

from __future__ import annotations

from dbgplugin.arch.linux_aarch64 import LINUX_AARCH64
from dbgplugin.arch.linux_ppc64le import LINUX_PPC64LE
from dbgplugin.arch.linux_x86_64 import LINUX_X86_64
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import InputError

ARCHES = (LINUX_X86_64, LINUX_AARCH64, LINUX_PPC64LE)


def by_name(name: str, os: str = "linux") -> Arch:
    """The descriptor for a CPU as the JSON report spells it, or an InputError."""
    arches: tuple[Arch, ...] = ARCHES
    if os == "darwin":
        from dbgplugin.arch import darwin

        arches = darwin.ARCHES
    for arch in arches:
        if (arch.name, arch.os) == (name, os):
            return arch
    raise unsupported(name)


def unsupported(cpu: str) -> InputError:
    known = ", ".join(dict.fromkeys(arch.name for arch in ARCHES))
    return InputError(f"the CPU {cpu} is not supported (only {known} are)", "try the JDK's own `jhsdb jstack`")
