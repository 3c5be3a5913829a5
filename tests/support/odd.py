"""Cores of Odd.java, some from a JDK that is then moved away."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.support.cache import cached, digest
from tests.support.cli import frame_names
from tests.support.cores import SMALL_RESERVATIONS, Core, core, kernel_writes_cores_here, write_core
from tests.support.oracles import wrong_threads
from tests.support.programs import SPECIMENS, Program, build
from tests.support.tools import jdk, program, run

ODD = Program(("Odd.java", "odd.cpp"), cflags=("-O2", "-g", "-fomit-frame-pointer", "-Wl,--build-id"))


def odd_core(order, version=17, specimen=ODD):
    return core(version, order, (*SMALL_RESERVATIONS, "-XX:+UseG1GC"), specimen)


def assert_java_frames_right(report, dump):
    assert wrong_threads(report, dump, ("odd-parked", "odd-attached")) == []


def assert_runs(thread, *names):
    """These frames follow one another, if stubs are passed over."""
    shown = [name for name, frame in zip(frame_names(thread), thread["frames"]) if frame["kind"] != "stub"]
    assert any(shown[at : at + len(names)] == list(names) for at in range(len(shown))), shown


@dataclass(frozen=True)
class Moved:
    core: Core
    recorded: Path  # where the JDK and libodd.so were; nothing is there now
    sysroot: Path

    @property
    def now(self):
        return self.sysroot / self.recorded.relative_to("/")


def moved_core(version, flags=(), *, strip=False, delete_library=False):
    """The files ran from a folder with spaces in its name."""
    classes, home = build(ODD, version), jdk(version)
    environment = home.parents[1] if home.name == "jvm" else home  # conda-forge's JDK needs its neighbours

    def layout(folder):
        return Moved(Core(folder / "dump", None), folder / "was here", folder / "sysroot")

    def make(folder):
        moved = layout(folder)
        shutil.copytree(environment, moved.recorded, symlinks=True, copy_function=os.link)
        shutil.copy(classes / "libodd.so", moved.recorded)
        copy = moved.recorded / home.relative_to(environment)
        for libjvm in list(copy.rglob("libjvm.so")) if strip else ():
            run(program("strip"), libjvm, "-o", folder / "stripped")
            (folder / "stripped").replace(libjvm)  # not in place, which would reach the original through the link
        arguments = ["Odd", moved.recorded / "libodd.so", *["delete"] * delete_library]
        command = [
            copy / "bin/java",
            *SMALL_RESERVATIONS,
            "-XX:ErrorFile=hs_err.log",
            *flags,
            "-cp",
            classes,
            *arguments,
        ]
        moved.core.folder.mkdir()
        write_core([str(word) for word in command], moved.core.folder, "fault")
        moved.now.parent.mkdir(parents=True)
        moved.recorded.rename(moved.now)

    key = digest(str(classes), flags, strip, delete_library, kernel_writes_cores_here())
    return layout(cached(f"cores/Odd-{version}-moved-{key}", make))


def build_id(path):
    return re.search(r"Build ID: (\w+)", run(program("readelf"), "-n", path).stdout)[1]


def plain_program(compiler, *flags):
    """plain.c, built in a cached folder."""

    def make(folder):
        run(program(compiler), "-O2", "-g", "-pthread", *flags, SPECIMENS / "plain.c", "-o", folder / "plain")

    return cached(f"builds/plain-{digest(compiler, flags, SPECIMENS / 'plain.c')}", make) / "plain"
