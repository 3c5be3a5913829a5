"""Studies all of a process's memory. It uses numpy and scipy, so neither a debugger nor a plain walk imports it."""

from importlib.util import find_spec

from dbgplugin.model.errors import InputError


def check_libraries() -> None:
    """Raises unless this package's modules can be used. pip installs the two only where they come ready built."""
    if not (find_spec("numpy") and find_spec("scipy")):
        raise InputError(
            "reading a whole heap needs numpy and scipy",
            "run 'pip install numpy scipy', which may need compilers, or read the core on an x86-64 or arm64 machine",
        )
