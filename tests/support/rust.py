"""Rust, for libraries that panic or are heavily inlined."""

import os

from tests.support.cache import cached, digest
from tests.support.tools import conda_environment, program, run

MANGLING = {
    "v0": ("-Csymbol-mangling-version=v0",),
    "legacy": ("-Csymbol-mangling-version=legacy", "-Zunstable-options"),
}


def rustc():
    return conda_environment("tools/rust", "rust") / "bin/rustc"


def build_library(source, library, *flags):
    """Optimised and with debug information, as a JNI library."""
    kind = "--crate-type=cdylib", "--edition=2021", f"-Clinker={program('cc')}"
    run(rustc(), *kind, "-O", "-g", *flags, source, "-o", library, env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
    return library


def built(source, *flags):
    """The same, kept in the cache."""

    def make(folder):
        build_library(source, folder / "lib.so", *flags)

    return cached(f"builds/{source.stem}-rust-{digest(flags, source)}", make) / "lib.so"
