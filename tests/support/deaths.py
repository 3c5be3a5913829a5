"""Cores of JVMs that died in each of the ways that `explain` knows."""

import json
from dataclasses import replace

from tests.support.cache import cached, digest
from tests.support.cli import jstack_walk
from tests.support.cores import SMALL_RESERVATIONS, core_of_command
from tests.support.programs import SPECIMENS, Program, java_command
from tests.support.rust import build_library, rustc

_CFLAGS = ("-O2", "-g", "-fomit-frame-pointer", "-fstack-protector-strong")
DEATHS = Program(("Deaths.java", "deaths.cpp"), cflags=_CFLAGS)
ENDINGS = Program(("Endings.java", "endings.cpp"), cflags=_CFLAGS)
_FLAGS = (*SMALL_RESERVATIONS, "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+CrashOnOutOfMemoryError")


def death(version, way, program=DEATHS, flags=(), env=None):
    command = java_command(program, version, (*_FLAGS, *flags))
    return core_of_command(f"{program.main_class}-{version}", command, way, env=env, thread_dump=False)


def ending(way, version=25, flags=(), cflags=(), env=None):
    return death(version, way, replace(ENDINGS, cflags=(*_CFLAGS, *cflags)), flags, env)


def explained(path, *arguments):
    return json.loads(jstack_walk("explain", path, "--json", *arguments).stdout)


def blamed(report):
    index = report["crash"]["blame"]
    return None if index is None else report["threads"][0]["frames"][index]


def line_of(specimen, text):
    (number,) = (n for n, line in enumerate((SPECIMENS / specimen).read_text().splitlines(), 1) if text in line)
    return number


def panic(way, strategy):
    """Deaths.java with a Rust library, built to unwind or to abort."""
    source = SPECIMENS / "panics.rs"

    def build(folder):
        build_library(source, folder / "libpanics.so", f"-Cpanic={strategy}")

    library = cached(f"builds/panics-{digest(source, strategy, str(rustc()))}", build) / "libpanics.so"
    command = [*java_command(DEATHS, 25, _FLAGS)[:-1], library]
    return core_of_command("panic", command, way, env={"PANIC": way, "RUST_BACKTRACE": "0"}, thread_dump=False)
