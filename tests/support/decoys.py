"""Cores and logs of JVMs whose deaths look like something else."""

from tests.support.cache import cached, digest
from tests.support.cores import write_core
from tests.support.deaths import CFLAGS, FLAGS, LEAN
from tests.support.live import PATIENCE_SECONDS, started
from tests.support.programs import Program, build, java_command

DECOYS = Program(("Decoys.java", "decoys.cpp", "guest.c"), cflags=CFLAGS)
# The shell's first child is the first process of the new namespace.
FIRST_PROCESS = ("unshare", "--user", "--map-root-user", "--pid", "sh", "-c", '"$@"; exit', "sh")


def _command(version, way, wrapper):
    agent = [f"-agentpath:{build(DECOYS, version) / 'libdecoys.so'}"] if way == "call-trace" else []
    return [*wrapper, *java_command(DECOYS, version, (*FLAGS, *LEAN, *agent))]


def decoy(folder, way, version=25, wrapper=()):
    """Gives a core, with its log beside it."""
    return write_core(_command(version, way, wrapper), folder, way, thread_dump=False)


def decoy_log(way, version=25, wrapper=()):
    """Gives the path of a cached log."""
    command = _command(version, way, wrapper)

    def make(folder):
        with started(command, folder) as jvm:
            jvm.order(way)
            jvm.process.wait(PATIENCE_SECONDS)

    return cached(f"logs/Decoys-{way}-{digest(command, way)}", make) / "hs_err.log"
