"""Builds Mach-O files with clang and LLVM's linker: the stand-ins for the system, and JNI libraries."""

from pathlib import Path

from tests.support.cache import cached, digest
from tests.support.darwin.jdks import llvm, mac_jdk, symbols
from tests.support.programs import jni_includes
from tests.support.tools import jdk, program, run

SOURCES = Path(__file__).parent / "system"
_LIBRARIES = {
    "platform.c": "libsystem_platform.dylib",
    "pthread.c": "libsystem_pthread.dylib",
    "c.c": "libsystem_c.dylib",
}
_USED = ("java", "jimage", "nio", "net", "zip")
_TRAPS = {"arm64": "svc #0x80", "x86_64": "syscall"}


def link(cpu, source, output, *cflags, kind="-dylib"):
    """Undefined names are left for the loader, which finds them in any library."""
    built = output.with_name(output.name + ".o")
    common = ["-c", "-O2", "-w", "-ffreestanding", "-fasynchronous-unwind-tables", "-fno-stack-protector"]
    includes = [f"-I{SOURCES}", *jni_includes(jdk(17))]
    run(program("clang"), f"--target={cpu}-apple-macos11", *common, *includes, *cflags, source, "-o", built)
    platform = ["-arch", cpu, "-platform_version", "macos", "11.0", "11.0"]
    run(program("ld64.lld"), *platform, kind, "-undefined", "dynamic_lookup", built, "-o", output)
    return output


def system(cpu, version):
    """A cached folder. Whatever the JDK imports and the C sources lack is a system call in libsystem_kernel."""
    home = mac_jdk(cpu, version)

    def make(folder):
        ours = [link(cpu, SOURCES / source, folder / name) for source, name in _LIBRARIES.items()]
        ours += [link(cpu, SOURCES / f"{name}.c", folder / name, kind="-execute") for name in ("java", "zipper")]
        link(cpu, SOURCES / "dyld.c", folder / "dyld")
        files = [*ours, home / "lib/server/libjvm.dylib", *(home / f"lib/lib{name}.dylib" for name in _USED)]
        defined = {name for path in files for name in symbols(path, "--extern-only")}
        calls = {name for path in files for name in llvm("nm", "--undefined-only", path).split()} - defined
        stubs = (f'.globl "{name}"\n.p2align 3\n"{name}": {_TRAPS[cpu]}\n ret\n' for name in sorted(calls))
        (folder / "kernel.s").write_text("".join(stubs))
        link(cpu, folder / "kernel.s", folder / "libsystem_kernel.dylib")

    return cached(f"darwin/system-{cpu}-{digest(home.parts, Path(__file__), *sorted(SOURCES.iterdir()))}", make)
