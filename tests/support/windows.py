"""Real Windows JDKs and Python under Wine, MinGW builds of the specimens, and their crashes."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.support import tools
from tests.support.cache import CACHE, cached, digest, exclusive
from tests.support.cores import SMALL_RESERVATIONS
from tests.support.live import LiveJvm
from tests.support.programs import ZOO, Program
from tests.support.tools import conda_environment, program, run

JDKS = (17, 21, 24)  # the last is the newest that conda-forge has for Windows
USUAL_JDK = 21  # the only one that tests which are not wide may ask for
USUAL_PYTHON = "3.11"
PREFIX = CACHE / "windows/wine"
IDLE_SECONDS = 60  # how long Wine's server outlives the last program
DUMP_SECONDS = 900
_NOT_INHERITED = ("DISPLAY", "WAYLAND_DISPLAY", "TMPDIR")  # Debian's Wine looks for its server under the last
TELLS_PID = "-Xlog:os=off:file=pid.%p"
SMALL_DUMP = Program(("small_dump.c",))
# What the specimens need of POSIX.
SHIMS = ("-include", "windows.h", "-Dpause()=Sleep(1000)")


def jdk(version=USUAL_JDK):
    """JAVA_HOME of conda-forge's Windows JDK."""
    return conda_environment(f"windows/jdk-{version}", f"openjdk={version}", platform="win-64") / "Library/lib/jvm"


def python(version=USUAL_PYTHON):
    folder = conda_environment(f"windows/python-{version}", f"python={version}", platform="win-64")
    shutil.rmtree(folder / "lib", ignore_errors=True)  # micromamba puts pip there, which hides Lib
    return folder / "python.exe"


def downloads(is_wide):
    return [python, boot, *(partial(jdk, version) for version in (JDKS if is_wide else [USUAL_JDK]))]


def windows_path(path):
    """What a Windows program calls this file."""
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def linux_path(path):
    """The file that a Windows program means, whether on drive Z: or among Wine's own DLLs on C:."""
    drive, _, rest = path.replace("\\", "/").partition(":/")
    return (PREFIX / "dosdevices" / f"{drive.lower()}:" / rest).resolve()


def environment(env=None):
    quiet = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe="}
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    return {**inherited, "LC_ALL": "C.UTF-8", "WINEPREFIX": str(PREFIX), **quiet, **(env or {})}


def boot():
    """Starts Wine's server and services, which would otherwise hold the pipes of the first program to need them."""

    def quietly(*command):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.run(command, env=environment(), cwd="/", start_new_session=True, timeout=900, **streams)

    def start(folder=None):
        is_new = quietly(program("wineserver"), f"-p{IDLE_SECONDS}").returncode == 0
        if is_new or folder:
            quietly(program("wine"), "cmd", "/c", "exit").check_returncode()

    cached("windows/wine", start)
    with exclusive("windows/wine"):
        start()


def wine(*command, env=None, **options):
    """Runs a Windows program as `tools.run` does a Linux one."""
    boot()
    return run(program("wine"), *command, env=environment(env), **options)


def mingw(compiler="gcc"):
    """Also g++, objdump, strip and the rest."""
    return program(f"x86_64-w64-mingw32-{compiler}")


def build(specimen=ZOO, version=USUAL_JDK):
    """A cached folder with the program's classes, and NAME.dll for each of its C or C++ sources."""
    home = jdk(version)

    def compile_into(folder):
        javac = tools.jdk(max(lts for lts in tools.LTS_JDKS if lts <= version)) / "bin/javac"
        options = "-J-XX:TieredStopAtLevel=1", "-nowarn", *specimen.javac_options, "-g", "-encoding", "UTF-8"
        if java_sources := [path for path in specimen.paths if path.suffix == ".java"]:
            run(javac, *options, "-d", folder, *java_sources)
        includes = f"-I{home / 'include'}", f"-I{home / 'include/win32'}"
        for source in specimen.libraries:
            compiler = mingw("gcc" if source.suffix == ".c" else "g++")
            library = folder / f"{source.stem}.dll"
            run(compiler, "-shared", "-static", *includes, *SHIMS, source, *specimen.cflags, "-o", library)

    names = [path.name for path in specimen.paths]
    key = digest(version, SHIMS, specimen.cflags, specimen.javac_options, names, *specimen.paths)
    return cached(f"windows/builds/{specimen.main_class}-{key}", compile_into)


def java_command(specimen=ZOO, version=USUAL_JDK, flags=()):
    """As programs.java_command, for `wine`."""
    folder = build(specimen, version)
    libraries = [windows_path(folder / f"{source.stem}.dll") for source in specimen.libraries]
    options = [
        *SMALL_RESERVATIONS,
        "-Xbatch",
        "-XX:ErrorFile=hs_err.log",
        TELLS_PID,
        *flags,
        "-cp",
        windows_path(folder),
    ]
    return [str(jdk(version) / "bin/java.exe"), *options, specimen.main_class, *libraries, *specimen.arguments]


@dataclass(frozen=True)
class Crash:
    """It is shared: never change its files."""

    folder: Path
    jdk: Path
    build: Path

    @property
    def log(self):
        return self.folder / "hs_err.log"

    @property
    def path(self):
        """The minidump, if one was asked for."""
        return self.folder / "crash.mdmp"

    @property
    def dump(self):
        """The thread dump taken just before the end, with whatever else the program printed."""
        return (self.folder / "threads.txt").read_text(encoding="utf-8", errors="replace")

    @property
    def hs_err(self):
        return self.log.read_text(encoding="utf-8", errors="replace")


class WindowsJvm(LiveJvm):
    """Its `pid` is Linux's."""

    @property
    def windows_pid(self):
        (named,) = self.folder.glob("pid.*")
        return int(named.suffix[1:])

    def order(self, line):
        """Fills Java's buffer at once. Otherwise Java asks what more the pipe holds, which Wine cannot answer."""
        os.write(self.process.stdin.fileno(), line.encode().ljust(8192, b"\n"))

    def thread_dump(self):
        """The JVM's own dump, taken now, and added to what it has printed."""
        jcmd = Path(self.process.args[1]).with_name("jcmd.exe")
        text = wine(jcmd, "-J-XX:TieredStopAtLevel=1", self.windows_pid, "Thread.print", "-l").stdout
        with self.log.open("a", encoding="utf-8") as log:
            log.write(text)
        return text


@contextmanager
def started(command, folder, *, env=None, ready="READY"):
    """Runs a Windows JVM in `folder` until it prints `ready`, and kills it afterwards."""
    boot()
    with (folder / "threads.txt").open("a") as log:
        process = subprocess.Popen(
            [program("wine"), *command],
            cwd=folder,
            env=environment(env),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            text=True,
        )
    with process:
        try:
            jvm = WindowsJvm(process, folder)
            jvm.wait_for(ready)
            yield jvm
        finally:
            process.kill()


def crash(
    version=USUAL_JDK, end="jni", flags=(), specimen=ZOO, *, minidump=None, thread_dump=True, has_log=True, env=None
):
    """A cached crash. `end` is the line that makes the program crash, or None if it dies with no order and no READY.

    `minidump` is None, "full" (about 400 MB and a minute: for wide tests), "stacks", or a number, a MINIDUMP_TYPE.
    """
    dumping = ["-XX:-CreateCoredumpOnCrash" if minidump is None else "-XX:+CreateCoredumpOnCrash"]
    if minidump not in (None, "full"):
        agent = windows_path(build(SMALL_DUMP, version) / "small_dump.dll")
        dumping.append(f"-agentpath:{agent}={0 if minidump == 'stacks' else minidump}")
    command = java_command(specimen, version, [*dumping, *flags])

    def make(folder):
        patient = [command[0], "-XX:ErrorLogTimeout=0", *command[1:]]  # or a busy machine gets half a dump
        with started(patient, folder, env=env, ready="READY" if end else "") as jvm:
            if end:
                if thread_dump:
                    jvm.thread_dump()
                jvm.order(end)
            jvm.process.wait(DUMP_SECONDS)
        assert (folder / "hs_err.log").exists() or not has_log, jvm.log.read_text(errors="replace")[-2000:]
        for written in folder.glob("hs_err_pid*.mdmp"):
            written.rename(folder / "crash.mdmp")
        assert minidump is None or (folder / "crash.mdmp").exists(), jvm.log.read_text(errors="replace")[-4000:]

    name = f"{specimen.main_class}-{version}-{minidump or 'log'}-{digest(command, end, env, thread_dump)}"
    return Crash(cached(f"windows/crashes/{name}", make), jdk(version), build(specimen, version))
