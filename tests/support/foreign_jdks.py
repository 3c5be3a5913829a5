"""Debian's JDKs and kernels for other CPUs, unpacked into the cache. The machine's own apt state is left alone."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.support.cache import cached, digest
from tests.support.programs import build, jni_includes
from tests.support.tools import jdk, program, run

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
LIBRARIES = ("libc6", "libstdc++6", "libgcc-s1", "zlib1g")
OWN_LIBRARIES = {"mips64el-17": ("libffi8",), "arm-21": ("libatomic1",)}
SMALL_JVM = (
    *("-Xmx32m", "-XX:+UseSerialGC", "-XX:ReservedCodeCacheSize=16m", "-XX:CompressedClassSpaceSize=16m"),
    *("-XX:-UsePerfData", "-Xbatch", "-XX:ErrorFile=hs_err.log"),
)


class Machine(NamedTuple):
    """What boots a CPU's own kernel."""

    kernel: str  # Debian's package
    command: tuple
    console: str
    disk: str = "virtio-blk-pci"


@dataclass(frozen=True)
class Cpu:
    name: str  # as in a report
    debian: str
    triplet: str
    qemu: tuple  # qemu-user's name for it, and options
    machine: Machine | None  # None for i386, which this machine's kernel runs


_POWER9, _SIGNING = ("-cpu", "power9"), ("-cpu", "max,pauth-impdef=on,sve=off")
AARCH64 = Cpu(
    "aarch64",
    "arm64",
    "aarch64-linux-gnu",
    ("aarch64", *_SIGNING),
    Machine("linux-image-cloud-arm64", ("qemu-system-aarch64", "-M", "virt", *_SIGNING, "-m", "4G"), "ttyAMA0"),
)
PPC64LE = Cpu(
    "ppc64le",
    "ppc64el",
    "powerpc64le-linux-gnu",
    ("ppc64le", *_POWER9),
    Machine("linux-image-powerpc64le", ("qemu-system-ppc64", "-M", "pseries,x-vof=on", *_POWER9, "-m", "4G"), "hvc0"),
)
I386 = Cpu("i386", "i386", "i686-linux-gnu", ("i386", "-cpu", "Nehalem"), None)
ARM = Cpu(
    "arm",
    "armhf",
    "arm-linux-gnueabihf",
    ("arm", "-cpu", "cortex-a15"),
    Machine("linux-image-armmp", ("qemu-system-arm", "-M", "virt,highmem=off", "-m", "3G"), "ttyAMA0"),
)
S390X = Cpu(
    "s390x",
    "s390x",
    "s390x-linux-gnu",
    ("s390x",),
    Machine("linux-image-s390x", ("qemu-system-s390x", "-m", "4G"), "ttysclp0", "virtio-blk-ccw"),
)
MIPS64EL = Cpu(
    "mips64el",
    "mips64el",
    "mips64el-linux-gnuabi64",
    ("mips64el",),
    Machine("linux-image-5kc-malta", ("qemu-system-mips64el", "-cpu", "MIPS64R2-generic", "-m", "2G"), "ttyS0"),
)
CPUS = {cpu.name: cpu for cpu in (AARCH64, PPC64LE, I386, ARM, S390X, MIPS64EL)}
SUITES = {8: "sid", 11: "bullseye", 17: "bookworm", 21: "trixie", 25: "trixie"}


@dataclass(frozen=True)
class ForeignJdk:
    cpu: Cpu
    version: int
    suite: str | None = None  # where it is not the usual one for that version

    def __str__(self):
        return f"{self.cpu.name}-{self.version}"

    @property
    def archive(self):
        return self.cpu.debian, self.suite or SUITES[self.version]

    @property
    def sysroot(self):
        packages = f"openjdk-{self.version}-jre-headless", *LIBRARIES, *OWN_LIBRARIES.get(str(self), ())
        return cached(f"foreign/{self}-{digest(packages)}", partial(unpack, self.archive, packages))

    @property
    def java(self):
        """Its path within the sysroot."""
        return Path(f"usr/lib/jvm/java-{self.version}-openjdk-{self.cpu.debian}/bin/java")

    @property
    def flags(self):
        """Return addresses are signed wherever the JVM can do it. A 32-bit JVM has no class space to make small."""
        if self.cpu in (I386, ARM):
            return ("-XX:+IgnoreUnrecognizedVMOptions",)
        return ("-XX:UseBranchProtection=pac-ret",) if self.cpu is AARCH64 and self.version >= 21 else ()

    @property
    def executable(self):
        return self.sysroot / self.java

    @property
    def emulator(self):
        """The words that run one of its programs on this machine."""
        name, *options = self.cpu.qemu
        return program(f"qemu-{name}-static"), *options, "-L", self.sysroot

    @property
    def unemulated(self):
        """The words that run i386's `java` on this machine's own kernel."""
        libraries = ":".join(str(self.sysroot / folder / "i386-linux-gnu") for folder in ("lib", "usr/lib"))
        return self.sysroot / "lib/ld-linux.so.2", "--library-path", libraries, self.executable

    @property
    def kernel(self):
        """A folder with the release's kernel, its modules for virtio and busybox."""
        return cached(f"foreign/{self.cpu.name}-{SUITES[self.version]}-kernel", self._unpack_kernel)

    def _unpack_kernel(self, folder):
        apt = _apt(*self.archive)
        depends = run("apt-cache", *apt, "depends", self.cpu.machine.kernel).stdout
        image = re.search(r"Depends: (linux-image-\S+)", depends)[1]
        unpack(self.archive, (image, "busybox-static"), folder, "*/boot/vmlinu*", "*/virtio*.ko*", "*bin/busybox")

    def build(self, specimen):
        """A cached folder with the program's classes, and its libraries for this CPU."""
        classes = build(specimen, self.version)

        def compile_into(folder):
            for path in classes.glob("*.class"):
                os.link(path, folder / path.name)
            for source, library in specimen.libraries.items():
                options = "-shared", "-fPIC", *jni_includes(jdk(self.version)), *specimen.cflags
                compiler = "gcc" if source.suffix == ".c" else "g++"
                run(program(f"{self.cpu.triplet}-{compiler}"), *options, source, "-o", folder / library)

        return cached(f"foreign/{self}-{classes.name}", compile_into)

    def arguments(self, specimen, flags=()):
        """What follows `java`."""
        folder = self.build(specimen)
        libraries = [folder / library for library in specimen.libraries.values()]
        options = *SMALL_JVM, *self.flags, *flags, "-cp", folder
        return [str(word) for word in (*options, specimen.main_class, *libraries, *specimen.arguments)]


AARCH64_17, PPC64LE_17, I386_17, ARM_17, S390X_17, MIPS64EL_17 = (ForeignJdk(cpu, 17) for cpu in CPUS.values())
AARCH64_25, I386_21 = ForeignJdk(AARCH64, 25), ForeignJdk(I386, 21)
ARM_21, S390X_25 = ForeignJdk(ARM, 21), ForeignJdk(S390X, 25, "sid")
# Every run has these, under qemu-user. The rest, and all kernels, are for tests marked wide.
USUAL = AARCH64_17, PPC64LE_17, ARM_17, S390X_17
TESTED = *USUAL, AARCH64_25, I386_17, MIPS64EL_17  # the others are fetched when needed


def downloads(is_wide):
    """Off Debian, what these need may still be being installed, and then the tests fetch for themselves."""
    if "ID=debian" not in Path("/etc/os-release").read_text().splitlines():
        return []
    kernels = [partial(getattr, foreign, "kernel") for foreign in TESTED if is_wide and foreign.cpu.machine]
    return [*(partial(prefetch, foreign) for foreign in (TESTED if is_wide else USUAL)), *kernels]


def prefetch(foreign):
    return foreign.sysroot


def _mirror():
    """This machine's Debian mirror, or on another distribution the one that debootstrap would use."""
    sources = run(program("apt-get"), "indextargets", "--no-release-info", "--format", "$(REPO_URI)").stdout.split()
    for source in sources:
        if source.endswith("/debian/"):
            return source.rstrip("/")
    return re.search(r'DEF_MIRROR="(.+)"', Path("/usr/sbin/debootstrap").read_text())[1]


def _apt(architecture, suite):
    """Options that make apt see that CPU's packages in that release."""

    def update(folder):
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "status").touch()
        mirror = _mirror()
        sources = [f"{mirror} {suite}", *([f"{mirror}-security {suite}-security"] if suite == "bookworm" else [])]
        (folder / "sources.list").write_text("".join(f"deb [signed-by={KEYRING}] {line} main\n" for line in sources))
        (folder / "apt.conf").write_text(
            "#clear APT::Architectures;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
            f'APT::Architecture "{architecture}"; APT::Architectures {{ "{architecture}"; }};\n'
            f'Dir::State "{folder}"; Dir::State::status "{folder}/status"; Dir::Cache "{folder}";\n'
            f'Dir::Etc::SourceList "{folder}/sources.list"; Dir::Etc::SourceParts "/dev/null";\n'
            'Acquire::Languages "none"; Acquire::Retries "3";\n'
        )
        run("apt-get", "-c", folder / "apt.conf", "-qq", "--error-on=any", "update")

    # Debian drops a package's file soon after it is superseded, so old lists are of no use.
    return "-c", cached(f"foreign/apt-{architecture}-{suite}-{date.today()}", update) / "apt.conf"


def unpack(archive, packages, folder, *wanted):
    """`archive` is a Debian architecture and a release."""
    with tempfile.TemporaryDirectory() as downloads:
        run("apt-get", *_apt(*archive), "-qq", "download", *packages, cwd=downloads, timeout=900)
        for package in Path(downloads).glob("*.deb"):
            archive = package.with_suffix(".tar")
            with archive.open("wb") as sink:
                subprocess.run(["dpkg-deb", "--fsys-tarfile", package], stdout=sink, check=True)
            names = [name for name in run("tar", "-tf", archive).stdout.splitlines() if not name.endswith("/")]
            names = [name for name in names if not wanted or any(fnmatch(name, pattern) for pattern in wanted)]
            run("tar", "-xf", archive, "-C", folder, "-T", "-", input="\n".join(names))
    for name in ("lib", "lib64"):  # newer releases count on a merged /usr
        if not (folder / name).exists():
            (folder / name).symlink_to(f"usr/{name}")
    for link in [path for path in folder.rglob("*") if path.is_symlink() and path.readlink().is_absolute()]:
        target = folder / link.readlink().relative_to("/")
        link.unlink()
        link.symlink_to(os.path.relpath(target, link.parent))
