"""Deaths as macOS shows them: in cores of the emulated Mac, in its JVM's logs, and in Apple's reports."""

import pytest

import dbgplugin
from dbgplugin.arch.darwin_signals import signal_for_exception, translated
from dbgplugin.model.target import SEGV_MAPERR, SI_KERNEL, SI_TKILL, SI_USER, Signal
from tests.support.accounts import ABORT, CODEC, apple_text
from tests.support.cli import jstack_walk
from tests.support.crash_logs import mac_log, names
from tests.support.darwin import snapshot
from tests.support.darwin.build import link
from tests.support.darwin.jdks import TESTED
from tests.support.darwin.jvm import boot
from tests.support.darwin.kernel_core import write_kernel_core
from tests.support.deaths import blamed
from tests.support.programs import SPECIMENS

SVC, LOAD = bytes.fromhex("011000d4"), bytes.fromhex("000040f9")


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    """Gives the kernel's core of a small program for arm64, whose system libraries have signed their returns."""
    folder = tmp_path_factory.mktemp("endings")
    program = link("arm64", SPECIMENS / "mac_endings.c", folder / "a.out", "-fstack-protector-all", kind="-execute")

    def core(way):
        machine, _, start = boot("arm64", TESTED["arm64"], program)
        start([machine.memory.new_text(way)])
        machine.run(lambda: machine.threads[0].waits_for is not None)
        link_at = machine.registers(machine.current)["fp"]
        while link_at and way != "smashing":
            link_at, back = machine.memory.unpack("QQ", at := link_at)
            machine.memory.pack("Q", at + 8, back and back | 0x5D7B << 47)
        snapshot.save(machine, folder / way)
        return write_kernel_core(snapshot.Snapshot(folder / way), folder / f"{way}.core")

    return core


@pytest.mark.parametrize(
    ("way", "signal", "text", "function"),
    [
        ("smashing", "SIGABRT", "A buffer on the stack was overrun: stack buffer overflow", "smash"),
        ("fortified", "SIGTRAP", "The C library aborted the process: detected buffer overflow", "fortified"),
        ("trap", "SIGTRAP", "A trap instruction was reached", "trap"),
    ],
)
def test_a_death_that_runs_no_handler_and_no_abort(way, signal, text, function, ended):
    report = dbgplugin.explain(ended(way))
    assert (report.crash.signal, report.crash.cause.text, blamed(report).symbol) == (signal, text, function)
    assert way == "smashing" or names(report)[-2:] == ["main", "start"]


def test_a_core_with_no_such_thread_says_that_it_may_hide_a_crash(ended):
    text = jstack_walk("explain", ended("pause")).stdout
    assert "No crash" in text and "a macOS core records no signal" in text


@pytest.mark.parametrize(
    ("cpu", "given", "function", "before", "expected"),
    [
        ("aarch64", ("SIGSEGV", 2, 8), "f", LOAD, ("SIGSEGV", SEGV_MAPERR, 8)),
        ("aarch64", ("SIGBUS", 1, 0x4000), "f", LOAD, ("SIGBUS", None, 0x4000)),
        ("x86_64", ("SIGBUS", 2, 0x4000), "f", None, ("SIGBUS", None, 0x4000)),
        ("x86_64", ("SIGSEGV", 0, 0), "f", None, ("SIGSEGV", SI_KERNEL, 0)),
        ("x86_64", ("SIGFPE", 7, 64), "f", None, ("SIGFPE", 1, 64)),
        ("x86_64", ("SIGFPE", 1, 64), "f", None, ("SIGFPE", 3, 64)),
        ("aarch64", ("SIGSEGV", 2, 0), "__pthread_kill", None, ("SIGSEGV", SI_TKILL)),
        ("aarch64", ("SIGSEGV", 2, 0), "__psynch_cvwait", SVC, ("SIGSEGV", SI_USER, None, 0)),
    ],
)
def test_codes_are_those_that_linux_would_give(cpu, given, function, before, expected):
    assert translated(Signal(*given), cpu, function, before) == Signal(*expected)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("EXC_BAD_ACCESS (code=2, address=0x4000)", Signal("SIGBUS", None, 0x4000)),
        ("EXC_BAD_ACCESS (code=10, address=0x4000)", Signal("SIGBUS", 2, 0x4000)),
        ("EXC_BAD_ACCESS (code=257, address=0x4001)", Signal("SIGBUS", 1, 0x4001)),
        ("EXC_ARITHMETIC (code=EXC_I386_DIV, subcode=0x0)", Signal("SIGFPE", 1)),
        ("EXC_BREAKPOINT (code=1, subcode=0x104a03f24)", Signal("SIGTRAP")),
        ("EXC_BREAKPOINT (code=EXC_I386_BPT, subcode=0x0)", Signal("SIGTRAP")),
        ("EXC_BREAKPOINT (code=258, subcode=0x16fdff000)", None),
    ],
)
def test_mach_exceptions(words, expected):
    assert signal_for_exception(words) == expected


def test_a_raised_signal_is_no_null_pointer_and_no_system_library_is_asked_for(read):
    frames = "C  [libsystem_kernel.dylib+0x9388]  __pthread_kill+0x8\nC  [libsystem_c.dylib+0x40cc4]  raise+0x20\n"
    report = read(mac_log(f"{frames}C  [libcodec.dylib+0x3f24]\n", "SIGSEGV", 2, 0))
    assert (report.crash.cause.text, report.crash.address) == ("The process sent itself SIGSEGV", None)
    assert "callers: libcodec.dylib; put a copy" in str(report.warnings)


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_fault_in_objc_msgsend_blames_the_caller_that_the_log_skips(is_linked, read):
    caller = "C  [libcodec.dylib+0x3f24]  close_window+0x44\n"
    link_register = " lr=0x0000000104a03f24: close_window+0x44 in /app/libcodec.dylib at 0x0000000104a00000"
    frames = "C  [libobjc.A.dylib+0x9820]  objc_msgSend+0x20\n" + (caller if is_linked else "")
    report = read(mac_log(frames, "SIGSEGV", 2, 0xDEAD0010, f"Register to memory mapping:\n\n{link_register}\n"))
    assert names(report)[:3] == ["objc_msgSend", "close_window", "Java_shop_Codec_decode"]
    assert (report.crash.blame, report.crash.component.name) == (1, "libcodec.dylib")
    assert "libobjc" not in str(report.warnings)


def test_a_store_into_the_code_cache_is_write_protection_and_not_misalignment(read):
    frames = "V  [libjvm.dylib+0x7c791c]  PcDescContainer::find_pc_desc_internal(unsigned char*)+0x12c\n"
    heap = "CodeCache: size=49152Kb used=1Kb\n bounds [0x000000010a000000, 0x000000010b000000, 0x000000010d000000]\n"
    crash = read(mac_log(frames, "SIGBUS", 1, 0x10AE98598, heap)).crash
    assert [reason.kind for reason in crash.reasons] == ["write-protected-code"]
    assert "misaligned" not in crash.cause.text
    assert read(mac_log(frames, "SIGBUS", 1, 0x20AE98598, heap)).crash.reasons == ()


THROWN = [
    ("libc++abi.dylib", 0x100, "abort_message", 132),
    ("libc++abi.dylib", 0x200, "demangling_terminate_handler()", 320),
    ("libobjc.A.dylib", 0x300, "_objc_terminate()", 160),
    ("libc++abi.dylib", 0x400, "std::__terminate(void (*)())", 16),
    ("libc++abi.dylib", 0x500, "__cxxabiv1::failed_throw(__cxxabiv1::__cxa_exception*)", 88),
    ("libc++abi.dylib", 0x600, "__cxa_throw", 308),
]
SMASHED = [ABORT[0], ("libsystem_c.dylib", 0x100, "__abort", 128), ("libsystem_c.dylib", 0x200, "a64l", 0)]
ASSERTED = [*ABORT, ("libsystem_c.dylib", 0x300, "__assert_rtn", 284)]


@pytest.mark.parametrize(
    ("frames", "said", "text"),
    [
        ([*ABORT, *THROWN], [], "A C++ exception was not caught"),
        (SMASHED, ["stack buffer overflow"], "A buffer on the stack was overrun: stack buffer overflow"),
        (ASSERTED, ["Assertion failed: (n), function f, file a.c, line 7."], "An assertion failed at a.c:7: n"),
    ],
)
def test_blame_passes_apples_runtimes(frames, said, text, read):
    report = read(apple_text([*frames, *CODEC], said=said))
    assert (report.crash.cause.text, blamed(report).symbol) == (text, "codec::decode")
