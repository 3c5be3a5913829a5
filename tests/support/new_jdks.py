"""JDKs past the last long-term one, from Debian's unstable release, and GraalVM, from conda-forge."""

from functools import partial

from tests.support.cache import cached
from tests.support.foreign_jdks import LIBRARIES, unpack
from tests.support.foreign_jdks import downloads as foreign_downloads
from tests.support.tools import conda_environment, program, run

NEWEST = 27
OTHERS = 26, 28


def new_jdk(version):
    """A JAVA_HOME, which `core`, `build` and `live_jvm` take in place of a version."""
    architecture = run("dpkg", "--print-architecture").stdout.strip()
    home = f"usr/lib/jvm/java-{version}-openjdk-{architecture}"

    def install(folder):
        packages = f"openjdk-{version}-jre-headless", f"openjdk-{version}-jdk-headless", *LIBRARIES
        unpack((architecture, "sid"), packages, folder)
        # Its programs need that release's C library.
        (loader,) = folder.glob("usr/lib/*-linux-*/ld-linux*")
        options = "--set-interpreter", loader, "--force-rpath", "--set-rpath", f"$ORIGIN/../lib:{loader.parent}"
        run(program("patchelf"), *options, *(folder / home).glob("bin/*"), folder / home / "lib/jspawnhelper")

    return cached(f"jdks/{version}-sid", install) / home


def graalvm():
    return conda_environment("jdks/graalvm", "graalpy-graalvm=23.0.0") / "lib/jvm"


def home_of(name):
    """For a test's parameter, which must not start a download: "graalvm", or a version."""
    if name == "graalvm":
        return graalvm()
    return new_jdk(name) if name in (NEWEST, *OTHERS) else name


def downloads(is_wide):
    """As `foreign_jdks.downloads`, none off Debian."""
    names = (NEWEST, *OTHERS, "graalvm") if is_wide else (NEWEST, "graalvm")
    return [partial(home_of, name) for name in names if foreign_downloads(is_wide)]
