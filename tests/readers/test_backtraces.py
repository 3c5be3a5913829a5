"""A backtrace from a real gdb or lldb is held against our own walk of the same core."""

import pytest

import dbgplugin
from dbgplugin.render.text import explanation
from dbgplugin.render.text.style import Style
from tests.support.accounts import backtrace
from tests.support.deaths import blamed, death
from tests.support.matrix import wide

CAUSES = {
    "null": "bad-access",
    "free": "heap-corruption",
    "throw": "uncaught-exception",
    "call": "bad-call",
    "overflow": "stack-overflow",
    "smash": "stack-smashing",
    "assert": "assertion",
    "fatal": "jni-fatal-error",
    "mapped": "bad-access",
}
USUAL = [("gdb", "null"), ("gdb", "free"), ("gdb", "throw"), ("lldb", "null")]
# lldb cannot unwind out of std::terminate.
CASES = [(debugger, way) for debugger in ("gdb", "lldb") for way in CAUSES if (debugger, way) != ("lldb", "throw")]


@pytest.mark.parametrize(("debugger", "way"), [*USUAL, *wide(*(case for case in CASES if case not in USUAL))])
def test_the_cause_and_the_blame_are_the_cores(debugger, way):
    report, truth = dbgplugin.explain(backtrace(debugger, way)), dbgplugin.explain(death(25, way).path)
    assert (report.source, report.jvm, report.crash.cause.kind) == ("backtrace", None, CAUSES[way])
    assert blamed(report).symbol == blamed(truth).symbol.removesuffix(".cold")
    assert report.crash.component.kind == "library"
    assert report.crash.tid in (None, truth.crash.tid) and report.crash.signal in (None, truth.crash.signal)


def test_all_threads_have_the_frames_of_the_walk():
    report = dbgplugin.explain(backtrace("gdb", "null", "bt", "thread apply all bt"))
    truth = {thread.tid: thread for thread in dbgplugin.walk_core(death(25, "null").path).threads}
    assert sorted(thread.tid for thread in report.threads) == sorted(truth)
    for thread in (thread for thread in report.threads if thread.complete):
        # gdb adds the frames of tail calls, and leaves out the address of the innermost.
        assert {frame.pc for frame in truth[thread.tid].frames[1:]} <= {frame.pc for frame in thread.frames}
    assert sum(thread.complete for thread in report.threads) > 4


def test_a_narrow_terminal_and_local_variables_change_nothing():
    plain = dbgplugin.explain(backtrace("gdb", "free"))
    assert dbgplugin.explain(backtrace("gdb", "free", "set width 80", "bt full")) == plain


def test_arguments_are_never_shown(read):
    assert "hunter2" not in repr(read('#0  0x00007f0000001000 in log_in (password=0x1 "hunter2") at a.c:3\n'))


def test_a_fault_that_the_jvm_would_have_handled_is_no_crash(read):
    stop = 'Thread 2 "java" received signal SIGSEGV, Segmentation fault.\n[Switching to Thread 0x7f (LWP 77)]\n'
    routine = read(f"{stop}(gdb) bt\n#0  0x00007fffe10002b4 in ?? ()\n#1  0x0000000000000246 in ?? ()\n").crash
    assert (routine.tid, routine.cause.kind, routine.blame) == (77, "unknown", None)
    assert "This is no crash" in routine.cause.next_step
    real = read(f"{stop}(gdb) bt\n#0  0x00007fffe10002b4 in decode () from /opt/libcodec.so\n").crash
    assert (real.cause.kind, real.component.name) == ("bad-access", "libcodec.so")


def test_what_follows_java_code_is_not_blamed(read):
    report = read(
        "Program terminated with signal SIGSEGV, Segmentation fault.\n#0  0x00007fffe10002b4 in ?? ()\n"
        "#1  0x0000000000000246 in ?? ()\n#2  0x00007ffff7000000 in JavaCalls::call_helper() () from /j/libjvm.so\n"
    )
    assert (report.crash.blame, report.crash.component) == (None, None)
    assert [frame.guess for frame in report.threads[0].frames] == [False, True]


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_fault_in_writing_the_log_is_not_blamed(read, is_cut):
    def in_jvm(*names):
        return [f"0x00007ffff7000000 in {name}() () from /j/libjvm.so" for name in names]

    signal = "<signal handler called>"
    rows = [*in_jvm("os::abort", "VMError::report_and_die", "crash_handler"), signal]
    rows += in_jvm("oopDesc::print_value_on", "VMError::report", "VMError::report_and_die", "JVM_handle_linux_signal")
    rows += [] if is_cut else [signal, "0x00007fffe10002b4 in decode () from /opt/libcodec.so"]
    crash = read("".join(f"#{number}  {row}\n" for number, row in enumerate(rows))).crash
    assert crash.blame == (None if is_cut else len(rows) - 1)
    assert (crash.component and crash.component.name) == (None if is_cut else "libcodec.so")
    assert ("does not show" in crash.cause.text) == is_cut


def test_the_loaders_last_line_names_the_symbol(read):
    crash = read(
        "Started\n/opt/jdk/bin/java: symbol lookup error: /tmp/libcodec.so: undefined symbol: png_init\n"
    ).crash
    (reason,) = crash.reasons
    assert (crash.cause.kind, reason.kind, reason.certain) == ("bad-call", "unbound-symbol", True)
    assert reason.text.startswith("libcodec.so called png_init,")


def test_lldb_gives_the_address(read):
    report = read(
        "* thread #3, name = 'main', stop reason = EXC_BAD_ACCESS (code=1, address=0x18)\n"
        "  * frame #0: 0x0000000104a03f24 libcodec.dylib`size(v=0x0) at codec.c:3:9 [opt] [inlined]\n"
        "    frame #1: 0x0000000104a03f24 libcodec.dylib`Java_shop_Codec_decode(env=0x1) at codec.c:9:2 [opt]\n"
    )
    (frame,) = report.threads[0].frames
    assert (report.crash.cause.kind, report.crash.address) == ("null-pointer", 0x18)
    assert (frame.symbol, frame.line, frame.inlines[0].symbol) == ("Java_shop_Codec_decode", 9, "size")


def test_a_waiting_process_has_not_crashed(read):
    wait = "#0  0x00007f0000001000 in pthread_cond_wait () from /lib/libc.so.6\n"
    wait += "#1  0x00007f0000101000 in Java_shop_Till_take () from /opt/libtill.so\n"
    assert read(f"Thread 2 (LWP 8):\n{wait}\nThread 1 (LWP 7):\n{wait}").crash is None
    assert read(wait).crash is None
    assert "Java_shop_Till_take" in "".join(explanation.render(read(wait), Style()))
    assert read(f"Program terminated with signal SIGABRT, Aborted.\n{wait}").crash.cause.kind == "killed"


def test_a_crashed_thread_with_no_frame_that_can_be_read(read):
    report = read(
        "Program terminated with signal SIGSEGV, Segmentation fault.\n"
        "Thread 2 (Thread 0x7f10 (LWP 12)):\n"
        "#0  0x00007f0000001000 in Java_Shop_wait () from /opt/libshop.so\n"
        "#1  0x00007f0000002000 in start_thread () from /lib/libc.so.6\n"
        "Thread 1 (Thread 0x7f20 (LWP 11)):\n"
        "#0  ???\n"
    )
    assert (report.crash.signal, report.crash.tid, report.crash.blame) == ("SIGSEGV", 11, None)
    assert "".join(explanation.render(report, Style()))
