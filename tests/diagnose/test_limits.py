"""Which limit a JVM hit, from real refusals and from a real log with other figures in it."""

import re
import subprocess

import pytest

import dbgplugin
from tests.support.cache import cached, digest
from tests.support.crash_logs import COLLECTOR, MACOS, WINDOWS
from tests.support.decoys import decoy_log
from tests.support.matrix import wide
from tests.support.programs import SPECIMENS
from tests.support.tools import jdk, run

GIB = 1 << 20  # in KiB


def refused(version, *flags, wrapper=()):
    """Gives a folder with the log and the output of a JVM that died as it started."""
    command = [*map(str, wrapper), str(jdk(version) / "bin/java"), "-XX:ErrorFile=hs_err.log", *flags, "-version"]

    def make(folder):
        with (folder / "output.txt").open("w") as output:
            subprocess.run(command, cwd=folder, stdout=output, stderr=output, check=False)

    return cached(f"logs/refused-{digest(command)}", make)


def verdict(path):
    crash = dbgplugin.explain(path).crash
    return crash.cause.kind, [(reason.subject or reason.kind, reason.certain) for reason in crash.reasons]


@pytest.mark.parametrize("version", [17, *wide(11)])
def test_an_old_seccomp_profile(version):
    source = SPECIMENS / "old_sandbox.c"
    built = cached(f"builds/old_sandbox-{digest(source)}", lambda folder: run("cc", source, "-o", folder / "sandbox"))
    folder = refused(version, "-XX:+UseG1GC", wrapper=[built / "sandbox"])
    assert verdict(folder / "hs_err.log") == ("no-thread", [("seccomp", False)])
    assert verdict(folder / "output.txt") == ("no-thread", [("seccomp", True)])
    assert "-Xmx" not in dbgplugin.explain(folder / "hs_err.log").crash.cause.next_step


@pytest.mark.parametrize("version", [25, *wide(11, 17, 21)])
def test_no_more_mappings(version):
    crash = dbgplugin.explain(decoy_log("mappings", version)).crash
    assert [(reason.subject, reason.certain) for reason in crash.reasons] == [("mappings", True)]
    assert "ran out of" not in crash.cause.text and "vm.max_map_count" in crash.cause.next_step


def test_more_than_the_machine_has():
    log = refused(25, "-XX:+UseSerialGC", "-Xms8t") / "hs_err.log"
    assert verdict(log) == ("out-of-memory", [("memory", True)])
    available = int(re.search(r"MemAvailable: +(\d+) kB", log.read_text())[1])
    assert dbgplugin.explain(log).crash.evidence.resources.available == available << 10


def test_a_compilation_past_its_limit():
    folder = refused(25, "-Xcomp", "-XX:CompileCommand=MemLimit,*.*,10k~crash", "-XX:-CreateCoredumpOnCrash")
    assert verdict(folder / "hs_err.log") == ("jvm-error", [("compilation", True)])


MALLOC = "Native memory allocation (malloc) failed to allocate 32744 bytes for Chunk::new"
MMAP = f"Native memory allocation (mmap) failed to map {2 << 30} bytes for committing reserved memory."
THREAD = "Cannot create worker GC thread. Out of system resources."
ROOMY = {
    "MemTotal:": f"{16 * GIB} kB",
    "MemFree:": "100000 kB",
    "MemAvailable:": f"{12 * GIB} kB",
    "SwapTotal:": "0 kB",
    "SwapFree:": "0 kB",
    "CommitLimit:": f"{8 * GIB} kB",
    "Committed_AS:": f"{20 * GIB} kB",
    "Virtual Size:": f"{4 * GIB}K (peak: {4 * GIB}K)",
    "rlimit:": "STACK 8192k, NPROC 60000, AS infinity",
}
FIGURES = {
    "only caches fill the memory": (MMAP, {}, None),
    "little is available": (MMAP, {"MemAvailable:": f"{GIB} kB"}, ("memory", False)),
    "no overcommit": (MMAP, {"Committed_AS:": f"{7 * GIB} kB"}, ("overcommit", False)),
    "far from the commit limit": (MALLOC, {"Committed_AS:": f"{2 * GIB} kB"}, None),
    "ulimit -v": (MALLOC, {"rlimit:": f"NPROC 60000, AS {4 * GIB + 100}k"}, ("address-space", True)),
    "a roomy ulimit -v": (MALLOC, {"rlimit:": f"NPROC 60000, AS {9 * GIB}k"}, None),
    "a full container": (
        MMAP,
        {"memory_limit_in_bytes:": f"{2 * GIB} k", "memory_usage_in_bytes:": f"{GIB} k"},
        ("container", False),
    ),
    "a roomy container": (MALLOC, {"memory_limit_in_bytes:": f"{2 * GIB} k", "memory_usage_in_bytes:": "9 k"}, None),
    "pids": (THREAD, {"maximum number of tasks:": "50", "current number of tasks:": "50"}, ("threads", True)),
    "pids to spare": (THREAD, {"maximum number of tasks:": "50", "current number of tasks:": "9"}, None),
    "pids, but no thread": (MALLOC, {"maximum number of tasks:": "50", "current number of tasks:": "50"}, None),
    "ulimit -u": (THREAD, {"rlimit:": "NPROC 1024, AS infinity"}, ("threads", False)),
    "below the heap": (
        MALLOC,
        {
            "Heap address:": "0x00000000a0000000, size: 1536 MB, Compressed Oops mode: 32-bit",
            "Dynamic libraries:": "\n01000000-9ffff000 rw-p 00000000 00:00 0 [heap]",
        },
        ("below-heap", False),
    ),
    "a low heap alone": (MALLOC, {"Heap address:": "0x00000000a0000000, size: 1536 MB"}, None),
}


def made_up(folder, message, lines, platform="linux-amd64"):
    head = f"# There is insufficient memory for the Java Runtime Environment to continue.\n# {message}\n"
    head += "# Possible reasons:\n#  Out of Memory Error (os.cpp:10), pid=5, tid=6\n#\n"
    head += f"# Java VM: OpenJDK 64-Bit Server VM (17.0.9+9, mixed mode, g1 gc, {platform})\n#\n"
    body = "".join(f"{label} {value}\n" for label, value in lines.items())
    (folder / "log").write_text(f"{head}---------------  S Y S T E M  ---------------\n{body}END.\n")
    return folder / "log"


@pytest.mark.portable
@pytest.mark.parametrize("name", FIGURES)
def test_figures(tmp_path, name):
    message, lines, expected = FIGURES[name]
    kind = "no-thread" if message == THREAD else "out-of-memory"
    assert verdict(made_up(tmp_path, message, {**ROOMY, **lines})) == (kind, [expected] if expected else [])


@pytest.mark.portable
def test_caches_count_as_free(tmp_path):
    assert "Free at the time: 12 GiB of 16 GiB memory" in dbgplugin.explain(made_up(tmp_path, MMAP, ROOMY)).notes


@pytest.mark.portable
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ({"TotalPageFile size": "20479M (AvailPageFile size 900M)"}, [("page-file", True)]),
        ({"Memory: 4k page,": "physical 16776740k(674168k free), swap 20970784k(5252k free)"}, [("page-file", True)]),
        ({"TotalPageFile size": "20479M (AvailPageFile size 9000M)"}, []),
    ],
)
def test_the_page_file(tmp_path, lines, expected):
    assert verdict(made_up(tmp_path, MMAP, lines, "windows-amd64")) == ("out-of-memory", expected)


IN_JVM_ON_A_MAC = COLLECTOR.replace("linux-amd64", "bsd-amd64").replace("libjvm.so", "libjvm.dylib")
ROSETTA_LISTED = "Dynamic libraries:\n0x00007ff80a000000 \t/usr/lib/libRosetta.dylib\n"
SURROUNDINGS = {
    "an Intel Mac": (IN_JVM_ON_A_MAC, f'Host: "MacBookPro16,1" x86_64 2600 MHz\n{ROSETTA_LISTED}', None, False),
    "Rosetta": (IN_JVM_ON_A_MAC, f'Host: "Mac14,2" x86_64 (EMULATED) 2400 MHz\n{ROSETTA_LISTED}', "rosetta", True),
    "Rosetta in Docker": (COLLECTOR, "Host: VirtualApple @ 2.50GHz, 8 cores\n", "rosetta", True),
    "a virtual machine": (COLLECTOR, "Host: QEMU Virtual CPU version 2.5+, 2 cores\n", None, False),
    "qemu": (
        COLLECTOR,
        "Dynamic libraries:\n00200000-002b5000 r--p 00000000 fe:01 13 /usr/bin/qemu-x86_64\n",
        "qemu",
        True,
    ),
    "a library's own fault": (MACOS, 'Host: "Mac14,2" x86_64 (EMULATED) 2400 MHz\n', "rosetta", False),
}


@pytest.mark.portable
@pytest.mark.parametrize("name", SURROUNDINGS)
def test_emulators(tmp_path, name):
    log, lines, emulator, is_suspect = SURROUNDINGS[name]
    (tmp_path / "log").write_text(log.replace("vm_info:", f"{lines}vm_info:"))
    crash = dbgplugin.explain(tmp_path / "log").crash
    assert crash.evidence.emulator == emulator
    assert any(reason.kind == "emulation" for reason in crash.reasons) == is_suspect
    assert any("ran under" in note for note in crash.cause.notes) == bool(emulator and not is_suspect)
    assert "newest update" not in crash.cause.next_step


@pytest.mark.portable
@pytest.mark.parametrize(
    ("library", "kind"),
    [
        ("nvoglv64", "driver"),
        ("atio6axx", "driver"),
        ("ig9icd64", "driver"),
        ("yjpagent", "agent"),
        ("ignite", "library"),
    ],
)
def test_drivers_and_agents(tmp_path, library, kind):
    (tmp_path / "log").write_text(WINDOWS.replace("codec.dll", f"{library}.dll"))
    crash = dbgplugin.explain(tmp_path / "log").crash
    assert (crash.component, crash.reasons) == (dbgplugin.Component(kind, f"{library}.dll"), ())
    assert (library in crash.cause.next_step) == (kind != "library")


@pytest.mark.portable
@pytest.mark.parametrize(
    ("option", "kind"),
    [("-agentlib:codec=a", "agent"), ("-agentpath:/opt/{}", "agent"), ("-agentlib:code", "library")],
)
@pytest.mark.parametrize(("log", "library"), [(WINDOWS, "codec.dll"), (MACOS, "libcodec.dylib")], ids=["dll", "dylib"])
def test_an_agent_is_known_however_it_was_named(tmp_path, log, library, option, kind):
    (tmp_path / "log").write_text(
        log.replace("vm_info", f"VM Arguments:\njvm_args: {option.format(library)}\n\nvm_info")
    )
    assert dbgplugin.explain(tmp_path / "log").crash.component == dbgplugin.Component(kind, library)


@pytest.mark.portable
@pytest.mark.parametrize(
    ("function", "reasons"),
    [
        ("Compacter::phase2_calculate_new_addr()", ["heap-damaged"]),
        ("ContiguousSpace::prepare_for_compaction(CompactPoint*)", ["heap-damaged"]),
        ("G1CardSet::add_card(unsigned long)", []),
    ],
)
def test_a_collector_meets_damage_only_where_it_reads_objects(tmp_path, function, reasons):
    (tmp_path / "log").write_text(COLLECTOR.replace("G1ParScanThreadState::copy_to_survivor_space(oopDesc*)", function))
    assert [reason.kind for reason in dbgplugin.explain(tmp_path / "log").crash.reasons] == reasons
