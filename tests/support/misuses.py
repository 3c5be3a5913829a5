"""Cores of JVMs that died of a mistake with native code."""

from pathlib import Path

from tests.support.cores import core_of_command, write_core
from tests.support.deaths import CFLAGS, FLAGS, LEAN
from tests.support.programs import Program, java_command

MISUSES = Program(("Misuses.java", "misuses.cpp"), cflags=CFLAGS)
PITFALLS = Program(("Pitfalls.java", "pitfalls.cpp"), cflags=CFLAGS)
DOWNCALLS = Program(("Downcalls.java",))
_JARS = "jna", "lz4-java", "snappy-java", "zstd-jni", "netty-buffer", "netty-common"
_JNI_FOLDERS = ":".join(map(str, [*Path("/usr/lib").glob("*/jni"), *Path("/usr/lib").glob("*-linux-gnu*")]))
LIBRARIES = Program(("Libraries.java",), javac_options=("-cp", ":".join(f"/usr/share/java/{jar}.jar" for jar in _JARS)))
MISUSE_FLAGS = (*FLAGS, *LEAN, "-XX:MaxDirectMemorySize=64m")


def misuse(version, way, flags=(), folder=None, program=MISUSES):
    """Gives the core of one of a program's ways to die. It is cached, unless it is written to `folder`."""
    command = java_command(program, version, (*MISUSE_FLAGS, *flags))
    if program.javac_options:
        command[command.index("-cp") + 1] += f":{program.javac_options[-1]}"
        command.insert(1, f"-Djava.library.path={_JNI_FOLDERS}")
    if folder:
        return write_core(command, folder, way, thread_dump=False)
    return core_of_command(f"{program.main_class}-{Path(str(version)).name}", command, way, thread_dump=False)
