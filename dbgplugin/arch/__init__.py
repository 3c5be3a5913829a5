"""The descriptors of CPUs and of the systems on them. A CPU that several systems use has a file of its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from dbgplugin.arch import (
    darwin,
    linux_aarch64,
    linux_arm,
    linux_i386,
    linux_mips64el,
    linux_ppc64le,
    linux_s390x,
    linux_x86_64,
    windows,
)
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import InputError


def linux_arches() -> Iterator[Arch]:
    """Yields the CPUs of Linux, the commonest first. Each is imported as it is reached."""
    yield linux_x86_64.LINUX_X86_64
    yield linux_aarch64.LINUX_AARCH64
    yield linux_ppc64le.LINUX_PPC64LE
    yield linux_s390x.LINUX_S390X
    yield linux_i386.LINUX_I386
    yield linux_arm.LINUX_ARM
    yield linux_mips64el.LINUX_MIPS64EL


def by_name(name: str, os: str = "linux") -> Arch:
    """The descriptor for a CPU as the JSON report or a debugger spells it, or an InputError."""
    arches: Iterable[Arch] = linux_arches()
    if os == "darwin":
        arches = darwin.ARCHES
    elif os == "windows":
        arches = windows.ARCHES
    for arch in arches:
        if arch.os == os and re.fullmatch(f"{arch.name}|{arch.other_names or arch.name}", name):
            return arch
    raise unsupported(name)


def unsupported(cpu: str) -> InputError:
    known = ", ".join(dict.fromkeys(arch.name for arch in linux_arches()))
    return InputError(f"the CPU {cpu} is not supported (only {known} are)", "try the JDK's own `jhsdb jstack`")
