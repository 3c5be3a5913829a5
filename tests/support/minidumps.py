"""Minidumps: of running JVMs, of a small program, and edited to have what only Microsoft's dbghelp writes."""

import shutil
import struct
from contextlib import contextmanager
from dataclasses import replace

from tests.support import windows
from tests.support.cache import cached, digest
from tests.support.programs import SPECIMENS, Program
from tests.support.tools import run

STUCK = Program(("Stuck.java", "stuck.c"))
_QUICK_DUMP = Program(("quick_dump.c",))
STACKS, FULL_MEMORY = 0, 2
SECRET = "Qz9~Jx7^"
THREADS, MODULES, MEMORY, EXCEPTION, SYSTEM, MEMORY64 = 3, 4, 5, 6, 7, 9
UNLOADED_MODULES, REGIONS, THREAD_INFO, THREAD_NAMES = 14, 16, 17, 24
RSP, RIP = 0x98, 0xF8  # in a CONTEXT


def system_dlls():
    """The options that say where Wine's own DLLs are."""
    return "--lib-path", windows.linux_path(r"C:\windows\system32")


def _program(name):
    source = SPECIMENS / f"{name}.c"

    def compile_into(folder):
        run(windows.mingw(), "-O2", "-g", source, "-ldbghelp", "-lntdll", "-o", folder / f"{name}.exe")

    return cached(f"windows/builds/{name}-{digest(source)}", compile_into) / f"{name}.exe"


def _shimmed(specimen):
    """A specimen that was written for Linux, as MinGW can build it."""
    shims = "-fpermissive", "-w", f"-I{SPECIMENS / 'windows_shims'}", "-Dkill(pid,signal)=abort()"
    return replace(specimen, cflags=(*specimen.cflags, *shims))


@contextmanager
def running(folder, specimen, version=windows.USUAL_JDK, flags=()):
    """A JVM, and a function that dumps it from outside. Each dump takes the place of the last."""
    specimen = _shimmed(specimen)

    def dump():
        path = windows.windows_path(folder / "crash.mdmp")
        windows.wine(_program("dumper"), jvm.windows_pid, FULL_MEMORY, path, timeout=windows.DUMP_SECONDS)
        return windows.Crash(folder, windows.jdk(version), windows.build(specimen, version))

    with windows.started(windows.java_command(specimen, version, flags), folder) as jvm:
        yield jvm, dump


def death(folder, specimen, order, version=windows.USUAL_JDK, flags=(), env=None):
    """The full dump of a JVM that dies of an order. It is written to `folder`, and not cached."""
    agent = windows.windows_path(windows.build(_QUICK_DUMP, version) / "quick_dump.dll")
    shimmed = _shimmed(specimen)
    dumping = "-XX:+CreateCoredumpOnCrash", "-XX:ErrorLogTimeout=0", f"-agentpath:{agent}"
    with windows.started(windows.java_command(shimmed, version, [*dumping, *flags]), folder, env=env) as jvm:
        jvm.order(order)
        jvm.process.wait(windows.DUMP_SECONDS)
    written = list(folder.glob("hs_err_pid*.mdmp"))
    assert written, jvm.log.read_text(errors="replace")[-4000:]
    written[0].rename(folder / "crash.mdmp")
    return windows.Crash(folder, windows.jdk(version), windows.build(shimmed, version))


def of_small_program(kind=FULL_MEMORY):
    """The path of a cached dump of self_dump.c."""
    program = _program("self_dump")

    def make(folder):
        windows.wine(program, kind, windows.windows_path(folder / "small.dmp"), env={"SECRET": SECRET * 4})

    return cached(f"windows/crashes/self_dump-{kind}-{digest(str(program))}", make) / "small.dmp"


class Edited:
    """A copy of a dump. The layouts here are those of Windows' minidumpapiset.h, and share nothing with the product."""

    def __init__(self, original, path):
        self.path = shutil.copyfile(original, path)
        count, directory = struct.unpack("<II", self.read(8, 8))
        rows = struct.iter_unpack("<III", self.read(directory, 12 * count))
        self.streams = {kind: (size, offset) for kind, size, offset in rows if kind}

    def read(self, offset, size):
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def write(self, offset, layout, *values):
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(struct.pack(layout, *values))

    def append(self, data):
        offset = self.path.stat().st_size
        self.write(offset, f"{len(data)}s", data)
        return offset

    def text(self, text):
        encoded = text.encode("utf-16-le")
        return self.append(struct.pack("<I", len(encoded)) + encoded + b"\0\0")

    def start_of(self, stream):
        return self.streams[stream][1]

    def set_stream(self, stream, data):
        """Adds or replaces a stream, or with None removes it."""
        self.streams.pop(stream, None)
        if data is not None:
            self.streams[stream] = len(data), self.append(data)
        directory = b"".join(struct.pack("<III", kind, *place) for kind, place in self.streams.items())
        self.write(8, "<II", len(self.streams), self.append(directory))

    def thread_rows(self):
        """Where each thread's row is, by its id."""
        start = self.start_of(THREADS)
        rows = (start + 4 + 48 * index for index in range(*struct.unpack("<I", self.read(start, 4))))
        return {struct.unpack("<I", self.read(row, 4))[0]: row for row in rows}

    def context_of(self, tid):
        return struct.unpack("<I", self.read(self.thread_rows()[tid] + 44, 4))[0]

    def set_context(self, tid, like, pc=None, sp=None):
        """Gives a thread a copy of the context at an offset."""
        context = self.append(self.read(like, 0x4D0))
        self.write(self.thread_rows()[tid] + 40, "<II", 0x4D0, context)
        for offset, value in (RIP, pc), (RSP, sp):
            if value is not None:
                self.write(context + offset, "<Q", value)

    @property
    def exception_context(self):
        return struct.unpack("<I", self.read(self.start_of(EXCEPTION) + 164, 4))[0]

    def set_exception(self, code, pc, *parameters):
        self.write(
            self.start_of(EXCEPTION) + 8, f"<IIQQII{len(parameters)}Q", code, 0, 0, pc, len(parameters), 0, *parameters
        )

    def set_thread_names(self, names):
        rows = [struct.pack("<IQ", tid, self.text(name)) for tid, name in names.items()]
        self.set_stream(THREAD_NAMES, struct.pack("<I", len(rows)) + b"".join(rows))

    def set_thread_infos(self, infos):
        """Takes the flags, and the seconds in and out of the kernel, by thread."""
        rows = [
            struct.pack("<4I6Q", tid, flags, 0, 259, 0, 0, int(kernel * 1e7), int(user * 1e7), 0, 1)
            for tid, (flags, kernel, user) in infos.items()
        ]
        self.set_stream(THREAD_INFO, struct.pack("<III", 12, 64, len(rows)) + b"".join(rows))

    def set_regions(self, regions):
        """Takes the start, size, state and protection of each."""
        rows = [
            struct.pack("<QQIIQIIII", at, at, 0, 0, size, state, rights, 0, 0) for at, size, state, rights in regions
        ]
        self.set_stream(REGIONS, struct.pack("<IIQ", 16, 48, len(rows)) + b"".join(rows))

    def set_unloaded(self, start, size, name):
        self.set_stream(UNLOADED_MODULES, struct.pack("<IIIQIIII", 12, 24, 1, start, size, 0, 0, self.text(name)))
