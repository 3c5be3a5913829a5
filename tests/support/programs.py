"""The programs in tests/specimens, and how they are compiled."""

import sys
from dataclasses import dataclass, replace

from tests.support.cache import CHECKOUT, cached, digest
from tests.support.tools import jdk, run

SPECIMENS = CHECKOUT / "tests/specimens"
LIBRARY_SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"


@dataclass(frozen=True)
class Program:
    """It prints READY when its threads are in place, then obeys one line of standard input.

    Sources are names in tests/specimens, or absolute paths. The first names the main class. Each C or C++ source
    becomes a library, and the paths of those come before `arguments`.
    """

    sources: tuple
    arguments: tuple = ()
    cflags: tuple = ("-O2", "-g", "-fomit-frame-pointer")
    javac_options: tuple = ()

    @property
    def main_class(self):
        return self.paths[0].stem

    @property
    def paths(self):
        return [SPECIMENS / source for source in self.sources]

    @property
    def libraries(self):
        """File names, by source."""
        return {path: f"lib{path.stem}{LIBRARY_SUFFIX}" for path in self.paths if path.suffix != ".java"}

    def with_arguments(self, *arguments):
        return replace(self, arguments=tuple(map(str, arguments)))


ZOO = Program(("Zoo.java", "zoo.c"))
CHURN = Program(("Churn.java", "Zoo.java", "zoo.c"))
FAULTS = Program(("Faults.java", *ZOO.sources))
MISHAPS = Program(("Mishaps.java", "mishaps.c"))
MODERN = Program(("Modern.java",))


def jni_includes(home):
    return [f"-I{home / 'include'}", f"-I{home / 'include' / sys.platform}"]


def build(program, version):
    """A cached folder with the program's classes and libraries."""
    home = jdk(version)

    def compile_into(folder):
        java_sources = [path for path in program.paths if path.suffix == ".java"]
        run(
            home / "bin/javac",
            "-J-XX:TieredStopAtLevel=1",
            "-nowarn",
            *program.javac_options,
            "-g",
            "-encoding",
            "UTF-8",
            "-d",
            folder,
            *java_sources,
        )
        for source, library in program.libraries.items():
            compiler = "cc" if source.suffix == ".c" else "c++"
            run(compiler, "-shared", "-fPIC", *jni_includes(home), source, *program.cflags, "-o", folder / library)

    key = digest(str(home), home / "bin/java", program.cflags, [path.name for path in program.paths], *program.paths)
    return cached(f"builds/{program.main_class}-{key}", compile_into)


def java_command(program, version, flags=()):
    """Later flags win, so `flags` can undo the defaults. -Xbatch makes the JIT finish before a warm-up loop does."""
    folder = build(program, version)
    libraries = [folder / library for library in program.libraries.values()]
    options = ["-Xmx128m", "-Xbatch", "-XX:ErrorFile=hs_err.log", *flags, "-cp", folder]
    return [
        str(word) for word in (jdk(version) / "bin/java", *options, program.main_class, *libraries, *program.arguments)
    ]
