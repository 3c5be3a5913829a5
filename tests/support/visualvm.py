"""VisualVM's heap library, as a reader of heap dumps that we had no part in."""

from collections import defaultdict

from tests.support.cache import cached
from tests.support.foreign_jdks import unpack
from tests.support.programs import SPECIMENS
from tests.support.tools import jdk, run

_JAR = "usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar"


def library():
    """The one jar, without the desktop that its package depends on."""
    archive = run("dpkg", "--print-architecture").stdout.strip(), "bookworm"
    return cached("tools/visualvm", lambda folder: unpack(archive, ["visualvm"], folder, f"*/{_JAR}")) / _JAR


def read_dump(path, main_class):
    """What specimens/Retained.java prints: by kind of line, then by name."""
    options = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", library()
    found = defaultdict(dict)
    for line in run(jdk(21) / "bin/java", *options, SPECIMENS / "Retained.java", path, main_class).stdout.splitlines():
        kind, name, value = line.split()
        found[kind][name] = value
    return found
