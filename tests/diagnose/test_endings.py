"""Every other cause, and the deaths that mislead, each of a real JVM. What it printed is the oracle where it can be."""

import re

import pytest

import dbgplugin
from tests.support.cache import cached, digest
from tests.support.cli import jstack_walk
from tests.support.deaths import ROOMY_MALLOC, blamed, ending, line_of, panic
from tests.support.matrix import wide
from tests.support.oracles import hs_err_fault
from tests.support.programs import SPECIMENS, jni_includes
from tests.support.tools import jdk, program, run

# By way: the kind, a pattern for the cause, and the blamed function if that is not the way's own.
CAUSES = {
    "pure-virtual": ("pure-virtual-call", "pure virtual", "Shape::Shape"),
    "abort-in-catch": ("abort", r"abort\(\) was called"),
    "abort-after-catch": ("abort", r"abort\(\) was called"),
    "abort-in-thread": ("abort", r"abort\(\) was called", "aborting_thread"),
    "plain-terminate": ("abort", "std::terminate was called"),
    "unjoined-thread": ("abort", "std::terminate was called"),
    "raise-segv": ("abort", "sent itself SIGSEGV"),
    "fortified": ("abort", "buffer overflow detected"),
    "free-invalid": ("heap-corruption", "invalid pointer"),
    "delete-twice": ("heap-corruption", "double free or corruption"),
    "long-assert": ("assertion", r'endings.cpp:\d+: many < 3 && "first: second: Assertion"$'),
    "fatal-built": ("jni-fatal-error", ": segment 96 is missing from the index$"),
    "jni-null": ("null-pointer", "A read went through a null pointer"),
    "null-write": ("null-pointer", "^A write went through a null pointer$"),
    "null-far": ("null-pointer", "at offset 20000"),
    "null-copy": ("null-pointer", "A read"),
    "null-when-deep": ("null-pointer", "A read"),
    "on-coroutine": ("bad-address", "read .* in a guard page", "core::Engine::run"),
    "unmapped": ("bad-address", "read .* unmapped, 4 bytes past the end of"),
    "read-only": ("bad-address", "write .* in read-only memory"),
    "guard-page": ("bad-address", "read .* in a guard page"),
    "library-data": ("bad-address", "write .* in the read-only data of libendings.so"),
    "java-heap": ("bad-address", "in a part of the Java heap that is not in use"),
    "no-address": ("bad-address", "the pointer 0x4141414141414141"),
    "call-data": ("bad-call", "in the data of libendings.so"),
    "call-wild": ("bad-call", "to 0x123450, which is unmapped"),
    "call-no-address": ("bad-call", "to 0x4141414141414141"),
    "divide": ("arithmetic", "division by zero"),
    "illegal": ("illegal-instruction", "illegal instruction"),
    "large-frame": ("stack-overflow", "stack of 1 MiB overflowed$"),
    "mutual": ("stack-overflow", r"1 MiB overflowed: even, odd recursed \d\d,\d+ calls deep", "even|odd"),
    "overflow-in-thread": ("stack-overflow", "MiB overflowed: even, odd recursed", "even|odd"),
    "metaspace": ("out-of-memory", "Metaspace|class space", "Endings.exhaustMetaspace"),
    "compiler": ("jvm-error", "JIT compiler crashed .* while compiling Endings.compileMe", ".*"),
}
FLAGS = {"java-heap": ["-Xms4m"], "metaspace": ["-XX:MaxMetaspaceSize=12m"]}
USUAL = ("pure-virtual", "abort-in-catch", "library-data", "divide", "illegal", "metaspace", "compiler")
EXCEPTIONS = {
    "throw-int": ("int", "-42"),
    "throw-literal": ("char const*", "a literal"),
    "throw-string": ("std::string", "a string that is too long to lie inside"),
    "throw-plain": ("Plain", None),
    "throw-choosy": ("Choosy", None),
}
PRINTED = "own", "holder", "reworded", "derived", "mixed", "system", "at", "new", "second", "nested", "again", "kept"
TERMINATED = "noexcept", "unwinding", "in-thread"
BUILDS = {
    "unoptimised": ("c++", "-O0", "-g"),
    "stripped": ("c++", "-O2", "-s"),
    "static": ("c++", "-O2", "-g", "-static-libstdc++", "-static-libgcc"),
    "nameless": ("c++", "-O2", "-s", "-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL"),
    "clang": ("clang", "--driver-mode=g++", "-O2", "-g"),
}


def one_then_wide(default, *others):
    return [default, *wide(*others)]


def crash_of(sample):
    report = dbgplugin.explain(sample.path)
    return report, report.crash.cause


def function_of(frame):
    return frame.name.partition(".cold")[0]


@pytest.mark.parametrize(
    ("way", "version"),
    [
        *((way, 25) for way in USUAL),
        *wide(*((way, 25) for way in CAUSES if way not in USUAL), *((way, 8) for way in USUAL)),
        *wide(*((way, version) for way in ("fatal-built", "compiler", "large-frame") for version in (11, 17, 21))),
    ],
)
def test_the_cause_and_the_blamed_function(folder, way, version):
    kind, pattern, *function = CAUSES[way]
    report, cause = crash_of(ending(folder, way, version, FLAGS.get(way, ())))
    assert (cause.kind, bool(re.search(pattern, cause.text))) == (kind, True), cause
    assert re.fullmatch(function[0] if function else way.replace("-", "_"), function_of(blamed(report)))
    if not function:
        assert blamed(report).line - line_of("endings.cpp", f"WAY({way.replace('-', '_')},") in (0, 1)


@pytest.mark.parametrize("way", ["null-far", "call-data", *wide("no-address", "call-no-address", "call-wild")])
def test_a_log_has_the_cause_the_blame_and_the_signature_of_its_core(folder, way):
    def verdict(path):
        report, (group,) = dbgplugin.explain(path), dbgplugin.triage([path]).groups
        frame = blamed(report)
        return report.crash.cause.kind, report.crash.evidence.pointer, frame.name, frame.guess, group.signature

    sample = ending(folder, way)
    assert verdict(sample.folder / "hs_err.log") == verdict(sample.path)


@pytest.mark.parametrize("way", one_then_wide(*EXCEPTIONS))
def test_whatever_is_thrown_has_its_type_and_no_text_is_made_up(folder, way):
    evidence = dbgplugin.explain(ending(folder, way).path).crash.evidence
    assert (evidence.exception, evidence.message) == EXCEPTIONS[way]


def library_built(build):
    source, (compiler, *flags) = SPECIMENS / "endings.cpp", BUILDS[build]

    def make(place):
        run(
            program(compiler), *flags, "-shared", "-fPIC", *jni_includes(jdk(25)), source, "-o", place / "libendings.so"
        )

    return cached(f"builds/endings-{build}-{digest(source, flags)}", make) / "libendings.so"


@pytest.mark.parametrize(
    ("way", "build"),
    one_then_wide(
        ("holder", None),
        *((way, None) for way in PRINTED + TERMINATED if way != "holder"),
        *((way, build) for build in BUILDS for way in ("second", "kept", *TERMINATED)),
    ),
)
def test_an_exception_is_the_one_that_the_runtime_printed(folder, way, build):
    sample = ending(folder, f"throw-{way}", library=build and library_built(build))
    report, cause = crash_of(sample)
    printed = re.search(r"an instance of '(.*)'\n +what\(\): +(.*)", sample.dump)
    assert cause.text == f"A C++ exception of type {printed[1]} was not caught: {printed[2]}"
    assert (cause.kind, blamed(report).module) == ("uncaught-exception", "libendings.so")


@pytest.mark.wide
def test_an_abort_in_a_catch_is_no_exception_without_names_either(folder):
    _, cause = crash_of(ending(folder, "abort-in-catch", library=library_built("nameless")))
    assert cause.kind == "abort" and "has no symbols" in cause.notes[0]


def test_a_message_stays_one_short_line_of_text(folder):
    lines = jstack_walk("explain", ending(folder, "throw-hostile").path).stdout.splitlines()
    assert r"not caught: \x1b[2J<b> Blame: xxx" in lines[0] and len(lines[0]) < 600
    assert "throw_hostile" in lines[1]


@pytest.mark.wide
@pytest.mark.parametrize("version", [8, 17, 25])
def test_a_misuse_that_the_jvm_checks_for(folder, version):
    sample = ending(folder, "jni-misuse", version, ["-Xcheck:jni"])
    report, cause = crash_of(sample)
    assert (cause.kind, blamed(report).name) == ("jni-fatal-error", "jni_misuse")
    assert report.crash.evidence.message in (None, re.search("FATAL ERROR in native method: (.*)", sample.dump)[1])
    assert cause.text.startswith("-Xcheck:jni")


ABORTS, UNWINDS, STRIPPED = "-Cpanic=abort", "-Cpanic=unwind", "-Cstrip=symbols"


@pytest.mark.parametrize(
    ("way", "flags"),
    one_then_wide(
        ("formatted", (ABORTS,)),
        *((way, (ABORTS,)) for way in ("literal", "indexed", "unwrapped")),
        *((way, (UNWINDS,)) for way in ("literal", "unwrapped", "dropping", "caught-indexed")),
        *(("formatted", (strategy, STRIPPED)) for strategy in (ABORTS, UNWINDS)),
        ("indexed", (UNWINDS, STRIPPED)),
    ),
)
def test_a_panic_is_the_one_that_rust_printed(folder, way, flags):
    sample = panic(folder, way, *flags)
    report, cause = crash_of(sample)
    *_, (place, message) = re.findall(r"panicked at (\S*panics.rs:\d+):\d+:\n(.*)", sample.dump)
    if "cannot unwind" in sample.dump:  # which has cost it its frames, and with them its place
        assert (cause.text, blamed(report).name) == (f"Rust code panicked: {message}", "Java_Deaths_die")
    else:
        assert cause.text == f"Rust code panicked at {place}: {message}"
        assert STRIPPED in flags or blamed(report).name == f"panics::{way}"
    caveats = [note.partition(" as far as")[0] for note in cause.notes if "the frames inside are gone" in note]
    caveat = "It may have unwound" if STRIPPED in flags else "It unwound"
    assert caveats == ([caveat] if "cannot unwind" in sample.dump else [])
    jstack_walk("slim", sample.path, "-o", folder / "slim")
    assert dbgplugin.explain(folder / "slim").crash.cause == cause
    assert dbgplugin.triage([folder / "slim"]).groups[0].signature.startswith("panic (")


@pytest.mark.wide
def test_an_abort_after_a_panic_was_caught_is_no_panic(folder):
    assert crash_of(panic(folder, "caught-abort", UNWINDS, "-Copt-level=0"))[1].kind == "abort"


@pytest.mark.parametrize("version", one_then_wide(25, 11, 17))
def test_an_internal_error_is_the_one_in_the_log(folder, version):
    sample = ending(folder, "internal", version, ["-XX:AbortVMOnException=java.lang.IllegalMonitorStateException"])
    _, cause = crash_of(sample)
    place, message = re.search(r"Internal Error \((?:.*/)?(.*)\), pid.*\n# +(.*)", sample.hs_err).groups()
    assert (cause.kind, cause.text) == ("jvm-error", f"The JVM stopped at an internal error at {place}: {message}")


@pytest.mark.parametrize("version", one_then_wide(25, 11, 17))
def test_running_out_of_native_memory(folder, version):
    """With no memory at all, JDK 8 often hangs before it has said so."""
    sample = ending(folder, "native-memory", version, ["-Xms4m", "-XX:+ShowMessageBoxOnError"], env=ROOMY_MALLOC)
    report, cause = crash_of(sample)
    assert cause.kind == "out-of-memory" and "native memory" in cause.text
    assert f", {report.crash.evidence.size}, 0) failed" in sample.dump


@pytest.mark.parametrize(("way", "flags"), one_then_wide(("abort", ()), ("segv", ()), ("quit", ("-Xrs",))))
def test_a_signal_from_outside_blames_no_frame(folder, way, flags):
    sample = ending(folder, f"sent-{way}", flags=flags)
    report, cause = crash_of(sample)
    assert (cause.kind, report.crash.blame, report.other_crashes) == ("killed", None, ())
    assert cause.text.endswith("sent from process " + re.search(r"SENDER (\d+)", sample.dump)[1])


@pytest.mark.wide
def test_the_thread_that_takes_the_processs_own_signal_is_not_blamed(folder):
    report, cause = crash_of(ending(folder, "kill-self"))
    is_sender = report.crashed_thread.name == "main"  # the kernel may give the signal to any thread
    assert (cause.kind, blamed(report) and blamed(report).name) == ("abort", "kill_self" if is_sender else None)


@pytest.mark.parametrize(
    ("handler", "version"),
    one_then_wide(("default", 25), *((one, version) for one in ("aborts", "raises", "returns") for version in (8, 25))),
)
def test_a_replaced_handler_is_not_the_fault_of_the_jit(folder, handler, version):
    sample = ending(folder, f"handler-{handler}", version)
    report, cause = crash_of(sample)
    assert report.crashed_thread.frames[report.crash.frame].name == "Endings.sizeOf"
    assert "The JVM's signal handler did not run" in cause.text and "libjsig" in cause.next_step
    assert (blamed(report) and blamed(report).name) == ("aborting_handler" if handler == "aborts" else None)
    assert dbgplugin.triage([sample.path]).groups[0].location != "jit-code"


@pytest.mark.wide
def test_a_handler_that_calls_the_jvms_changes_nothing(folder):
    report, cause = crash_of(ending(folder, "handler-chains"))
    assert (cause.text, blamed(report).name) == ("A write went through a null pointer", "null_write")


@pytest.mark.parametrize("version", one_then_wide(25, 11, 17))
def test_a_missed_safepoint_is_no_illegal_instruction(folder, version):
    timeout = "-XX:+SafepointTimeout", "-XX:SafepointTimeoutDelay=2000", "-XX:+AbortVMOnSafepointTimeout"
    sample = ending(folder, "safepoint", version, [*timeout, "-XX:CompileCommand=dontinline,*::spin"])
    report, cause = crash_of(sample)
    assert (cause.kind, report.crashed_thread.name) == ("jvm-error", "spinner")
    assert "did not reach a safepoint" in cause.text
    (group,) = dbgplugin.triage([sample.folder]).groups
    assert (group.signature, group.location) == ("missed safepoint in Endings.spin", None)


@pytest.mark.parametrize("version", one_then_wide(25, 8, 17))
def test_threads_that_fault_at_once_are_all_reported(folder, version, monkeypatch):
    until_all_have = "until [ $(grep -o 'also h[a]d' threads.txt | wc -l) -ge 2 ]\ndo sleep 0.1\ndone"
    sample = ending(folder, "together", version, [f"-XX:OnError={until_all_have}"])
    report, cause = crash_of(sample)
    assert (cause.kind, f'JavaThread "{report.crashed_thread.name}"' in sample.hs_err.split("Stack:")[0]) == (
        "null-pointer",
        True,
    )
    others = {thread.tid for thread in report.threads if thread.name.startswith("faulter")} - {report.crash.tid}
    assert sorted((one.kind, *one.tids) for one in report.findings) == [("also-crashed", tid) for tid in sorted(others)]
    assert len(others) == 2 and all("in together: A write" in one.text for one in report.findings)
    monkeypatch.setattr("dbgplugin.survey.session.MAX_CRASHES", 2)
    assert "3 threads crashed, and only the first 2 are listed as crashes" in crash_of(sample)[0].warnings


@pytest.mark.parametrize("version", one_then_wide(25, 8, 17))
def test_a_kill_does_not_hide_the_fault_that_was_being_logged(folder, version):
    sample = ending(folder, "null-write", version, ["-XX:OnError=kill -ABRT %p"])
    report, cause = crash_of(sample)
    assert (cause.kind, blamed(report).name) == ("null-pointer", "null_write")
    assert hex(blamed(report).pc) == hs_err_fault(sample.hs_err)["pc"]
    assert "SIGABRT from outside" in cause.notes[0]
    assert dbgplugin.walk_core(sample.path, thread="Finalizer").crash.cause == cause
