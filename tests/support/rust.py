"""Rust, for libraries that panic or are heavily inlined."""

from tests.support.tools import conda_environment, program, run


def rustc():
    return conda_environment("tools/rust", "rust") / "bin/rustc"


def build_library(source, library, *flags):
    """Optimised and with debug information, as a JNI library."""
    kind = "--crate-type=cdylib", "--edition=2021", f"-Clinker={program('cc')}"
    run(rustc(), *kind, "-O", "-g", *flags, source, "-o", library)
    return library
