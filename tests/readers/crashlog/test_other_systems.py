"""Systems and builds that cannot crash here."""

import pytest

import dbgplugin
from tests.support.crash_logs import COLLECTOR, FASTDEBUG, MACOS, WINDOWS, names

pytestmark = pytest.mark.portable
JAVA = ["shop.Codec.decode", "shop.Till.scan", "shop.Main.main", "call_stub"]


@pytest.fixture
def read(tmp_path):
    def report(text):
        (tmp_path / "log").write_bytes(text.encode())
        return dbgplugin.explain(tmp_path / "log")

    return report


def test_windows(read):
    report = read(WINDOWS)
    crash, thread = report.crash, report.threads[0]
    assert (crash.signal, crash.address, crash.evidence.access) == ("EXCEPTION_ACCESS_VIOLATION", 0x18, "write")
    assert (crash.cause.kind, crash.blame) == ("null-pointer", 0)
    assert (names(report), thread.gaps) == (["codec.dll+0x1234", "Java_shop_Codec_decode", *JAVA], ())
    assert [frame.kind for frame in thread.frames[2:5]] == ["jni", "compiled", "interpreted"]
    assert (thread.frames[1].pc, thread.frames[1].file, thread.frames[1].line) == (0x7FFB10002040, "codec.c", 31)
    assert (report.jvm.version, report.jvm.arch, report.jvm.collector) == ("21.0.5", "x86_64", "G1")


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("EXCEPTION_STACK_OVERFLOW (0xc00000fd) at pc=0x00007ffb10001234", "stack-overflow"),
        ("Internal Error (0xe06d7363)", "uncaught-exception"),
        ("Internal Error (0xc0000374)", "heap-corruption"),
    ],
)
def test_the_other_exceptions_of_windows(read, error, kind):
    text = WINDOWS.replace("EXCEPTION_ACCESS_VIOLATION (0xc0000005) at pc=0x00007ffb10001234", error)
    assert read(text.replace(", writing address 0x0000000000000018", "")).crash.cause.kind == kind


def test_macos_has_its_own_codes_and_names_a_frame_after_a_far_neighbour(read):
    report = read(MACOS)
    assert report.crash.cause.text == "An integer division by zero"
    assert names(report) == ["codec_version", "codec::decode", "Java_shop_Codec_decode", *JAVA]
    assert [frame.approximate for frame in report.threads[0].frames[:3]] == [True, False, False]


def test_a_debug_builds_assertion_and_its_second_try_at_the_stack(read):
    report = read(FASTDEBUG)
    assert "node.hpp:407 while compiling shop.Till.total: assert(i < _max) failed: oob" in report.crash.cause.text
    assert names(report) == ["Node::in.part.0", "PhaseIdealLoop::visit<true>", "thread_native_entry"]
    assert (report.jvm.version, report.jvm.arch, report.threads[0].complete) == ("25", "aarch64", True)


def test_a_collectors_thread_does_not_get_the_java_frames_that_it_was_scanning(read):
    report = read(COLLECTOR)
    assert names(report) == ["G1ParScanThreadState::copy_to_survivor_space", "thread_native_entry"]
    assert report.crash.cause.kind != "null-pointer"  # the kernel gave no address
    assert (report.threads[1].name, [frame.name for frame in report.threads[1].frames]) == ("renderer", JAVA)


def test_a_thread_that_crashes_meanwhile_interrupts_a_line(read):
    report = read(
        COLLECTOR.replace(" at pc=0x00007f1000700200", "[thread 880 also had an error]\n at pc=0x7f1000700200")
    )
    assert (report.crash.tid, [(found.kind, found.tids) for found in report.findings]) == (
        35,
        [("also-crashed", (880,))],
    )


def test_replaced_signal_handlers(read):
    handlers = """Signal Handlers:
   SIGSEGV: crash_handler in libjvm.so, mask=1110, flags=SA_RESTART|SA_SIGINFO
   SIGPIPE: SIG_IGN, mask=0000, flags=SA_RESTART
  *** Handler was modified!
  *** Expected: javaSignalHandler in libjvm.so, mask=1110, flags=SA_RESTART|SA_SIGINFO
   SIGUSR2: on_tick in libprofiler.so, mask=0000, flags=SA_SIGINFO
    SIGHUP: SIG_DFL, mask=0000, flags=none
"""
    assert read(FASTDEBUG.replace("vm_info", f"{handlers}\nvm_info")).notes == (
        "The JVM's signal handler for SIGPIPE had been replaced by SIG_IGN",
        "The JVM's signal handler for SIGUSR2 had been replaced by one in libprofiler.so",
    )


def test_jdk_8_may_call_its_own_error_invalid(read):
    error = "INVALID (0xe0000000) at pc=0x0000000000000000"
    crash = read(FASTDEBUG.replace("Internal Error (/src/hotspot/share/opto/node.hpp:407)", error)).crash
    assert (crash.signal, crash.address, crash.cause.kind) == (None, None, "jvm-error")
