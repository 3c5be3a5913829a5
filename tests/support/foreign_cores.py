"""Cores of real JVMs on other CPUs: written by that CPU's kernel in an emulated machine, or by qemu-user."""

import lzma
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.cache import cached, digest
from tests.support.cores import Core, core_of_command
from tests.support.programs import SPECIMENS, ZOO, Program
from tests.support.tools import program, run

DRIVER = Path(__file__).with_name("foreign_core.sh")
# Kernels differ in which of these are built in, and in the order of the first two, so each is tried twice.
DISK_MODULES = ("virtio", "virtio_ring", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "virtio_blk")
INIT = """#!/tools/busybox sh
/tools/busybox --install -s /tools
export PATH=/tools
mkdir -p /proc /sys /dev /tmp /out
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
for module in /modules/* /modules/*; do insmod $module 2>/dev/null; done
ip link set lo up
{runs}
tar -C /out -cf /dev/vda . && sync
poweroff -f
"""


class Run(NamedTuple):
    end: str  # a line that makes the program crash, or "abort"
    flags: tuple = ()
    specimen: Program = ZOO


def user_core(foreign, wanted):
    """It lists no files and holds no code."""
    command = [*map(str, (*foreign.emulator, foreign.executable)), *foreign.arguments(wanted.specimen, wanted.flags)]

    def make(folder):
        run("sh", DRIVER, wanted.end, *command, cwd=folder, timeout=600, check=False)
        cores = list(folder.glob("qemu_java_*.core"))
        assert cores, (folder / "threads.txt").read_text(errors="replace")[-4000:]
        for own in folder.glob("core*"):  # the emulator's core of itself
            own.unlink()
        cores[0].rename(folder / "core")

    return Core(cached(f"cores/{foreign}-user-{digest(command, wanted.end, DRIVER)}", make), foreign.executable)


def host_core(foreign, wanted):
    """Of a 32-bit x86 JVM, by this machine's kernel or by gcore."""
    command = *foreign.unemulated, *foreign.arguments(wanted.specimen, wanted.flags)
    return core_of_command(f"{foreign}-{wanted.specimen.main_class}", command, wanted.end)


def kernel_cores(foreign, runs):
    """A Core for each named Run, and "vdso" for a C program that dies there, all from one boot."""
    plain = _clock_fault(foreign.cpu)
    lines = [f"mkdir /out/vdso; cd /out/vdso; (ulimit -c unlimited; {shlex.quote(str(plain))})"]
    for name, wanted in runs.items():
        command = ["sh", "/drive", wanted.end, f"/{foreign.java}", *foreign.arguments(wanted.specimen, wanted.flags)]
        lines.append(f"mkdir /out/{name}; cd /out/{name}; {shlex.join(command)}")
    init = INIT.format(runs="\n".join(lines))

    def make(folder):
        with tempfile.TemporaryDirectory() as scratch:
            builds = {plain.parent, *(foreign.build(wanted.specimen) for wanted in runs.values())}
            disk = _boot(foreign, init, builds, Path(scratch))
            console = (disk.parent / "console.txt").read_text(errors="replace")[-4000:]
            run("tar", "-xf", disk, "-C", folder, check=False)
        for name in runs:
            said = (log.read_text(errors="replace")[-2000:] for log in folder.glob(f"{name}/threads.txt"))
            assert (folder / name / "core").exists(), "\n".join([name, *said, console])

    folder = cached(f"cores/{foreign}-kernel-{digest(init, DRIVER, foreign.cpu.machine)}", make)
    return {"vdso": Core(folder / "vdso", plain), **{name: Core(folder / name, foreign.executable) for name in runs}}


def _clock_fault(cpu):
    source = SPECIMENS / "clock_fault.c"
    signing = ("-mbranch-protection=pac-ret",) if cpu.name == "aarch64" else ()
    options = "-O2", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", *signing

    def build(folder):
        run(program(f"{cpu.triplet}-gcc"), *options, source, "-o", folder / source.stem)

    return cached(f"foreign/{cpu.name}-{source.stem}-{digest(source, options)}", build) / source.stem


def _boot(foreign, init, builds, scratch):
    """The whole machine is its initramfs. It hands back a tar archive, written straight to its disk."""
    files, initramfs, disk = scratch / "files", scratch / "initramfs", scratch / "disk"
    _stage(foreign, init, builds, files)
    with initramfs.open("wb") as sink:
        for root in (foreign.sysroot, files):
            names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
            cpio = program("cpio"), "--quiet", "-o", "-H", "newc", "-R", "0:0"
            subprocess.run(cpio, cwd=root, input=names.encode(), stdout=sink, check=True)
    with disk.open("wb") as image:
        image.truncate(4 << 30)
    _, (emulator, *options), console, device = foreign.cpu.machine
    run(
        *(program(emulator), *options, "-nodefaults", "-display", "none", "-no-reboot"),
        *("-serial", f"file:{scratch / 'console.txt'}", "-initrd", initramfs),
        *("-kernel", next(foreign.kernel.rglob("vmlinu*"))),
        *("-drive", f"file={disk},if=none,id=out,format=raw,cache=unsafe", "-device", f"{device},drive=out"),
        *("-append", f"console={console} quiet panic=-1 cryptomgr.notests init_on_alloc=0"),
        timeout=900,
    )
    return disk


def _stage(foreign, init, builds, files):
    for name in ("tools", "modules"):
        (files / name).mkdir(parents=True)
    shutil.copy(next(foreign.kernel.rglob("busybox")), files / "tools")
    shutil.copy(DRIVER, files / "drive")
    (files / "init").write_text(init)
    (files / "init").chmod(0o755)
    for index, name in enumerate(DISK_MODULES):
        for module in foreign.kernel.rglob(f"{name}.ko*"):
            content = module.read_bytes()
            (files / f"modules/{index}.ko").write_bytes(lzma.decompress(content) if module.suffix == ".xz" else content)
    for folder in builds:  # at the paths that they have here, so that debuggers find them
        shutil.copytree(folder, files / folder.relative_to("/"))
