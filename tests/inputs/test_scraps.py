"""What is left of a report gives what it can, alone or with other files, and nothing false."""

import random
import re

import pytest

import dbgplugin
from dbgplugin.inputs import margins
from dbgplugin.render.text import explanation
from dbgplugin.render.text.style import Style
from tests.support import accounts, shapes
from tests.support.crash_logs import MACOS, WINDOWS, mac_log, names
from tests.support.deaths import blamed, death
from tests.support.tools import jdk, run


def shown(report):
    return "".join(explanation.render(report, Style()))


def between(text, first, last):
    start = text.index(first)
    return text[start : text.index(last, start)]


def console_lines(log):
    return log[: log.index("\n------")]


FAULT = [*accounts.ABORT, *accounts.HANDLER, *accounts.CODEC], "EXC_BAD_ACCESS (SIGABRT)"
SAMPLES = {
    "log": lambda: death(25, "null").hs_err,
    "part": lambda: between(death(25, "null").hs_err, "Current thread", "Registers:"),
    "gdb": lambda: accounts.backtrace("gdb", "free").read_text(),
    "lldb": lambda: accounts.backtrace("lldb", "null").read_text(),
    "apple": lambda: accounts.apple_text(*FAULT, "KERN_INVALID_ADDRESS at 0x0000000010000018"),
    "ips": lambda: accounts.apple_json(*FAULT, "KERN_INVALID_ADDRESS at 0x0000000010000018"),
    "oom": lambda: accounts.CONTAINER_OOM,
    "segfault": lambda: accounts.SEGFAULT,
    "console": lambda: death(25, "throw").dump,
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_whole_text_gives_the_same_report_in_every_shape(sample, read):
    text = SAMPLES[sample]()
    expected = read(text)
    assert [name for name, shape in shapes.WHOLE.items() if read(shape(text)) != expected] == []


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_damaged_text_says_less_but_nothing_else(sample, read):
    text, chance, reports = SAMPLES[sample](), random.Random(sample), 0
    whole = read(text)
    for _ in range(12 if sample == "log" else 40):
        lines = text.splitlines(keepends=True)
        first = chance.choice([0, 0, chance.randrange(min(len(lines), 40))])
        damaged = "".join(lines[first:])[: chance.choice([None, chance.randrange(min(len(text), 6000))])]
        if margin := chance.choice([None, shapes.wrapped, shapes.folded, shapes.chopped]):
            damaged = margin(damaged, chance.choice([72, 80, 100, 132]))
        try:
            report = read(chance.choice([str, shapes.WHOLE["quoted"], shapes.as_events])(damaged))
        except dbgplugin.InputError:
            continue
        reports += 1
        assert shown(report) and (report.warnings or report.crash == whole.crash)
        if crash := report.crash:
            assert crash.address in (None, whole.crash.address), damaged
            assert crash.tid in (None, whole.crash.tid) and report.pid in (None, whole.pid), damaged
            assert crash.cause.kind in ("unknown", "bad-access", "abort", whole.crash.cause.kind), damaged
    assert reports > 5


@pytest.mark.parametrize("shape", [shapes.wrapped, shapes.folded])
@pytest.mark.parametrize("way", ["null", "mapped"])
def test_wrapped_lines_are_joined(way, shape, read):
    log = death(25, way).hs_err
    report, whole = read(shape(log, 80)), read(log)
    assert (report.crash.cause, report.jvm, names(report)) == (whole.crash.cause, whole.jvm, names(whole))
    assert "wrapped at about 80 columns" in report.warnings[0]


@pytest.mark.parametrize("shape", [shapes.wrapped, shapes.folded, shapes.chopped])
@pytest.mark.parametrize("byte", "(),@")
def test_a_byte_in_a_hex_dump_is_no_punctuation(shape, byte, read):
    log = death(25, "mapped").hs_err
    marked, count = re.subn(r"(?m)^(0x\w+: +\w{16} \w{16}   .{15}).", rf"\1{byte}", log)
    assert count > 10 and read(shape(marked, 80)) == read(shape(log, 80))


def test_one_row_that_is_full_by_chance_does_not_make_it_a_terminals_wrapping():
    lines = [f"Own: ({'a' * 54} bb)", *(f"Own: {'c' * length} dddddddddddd" for length in range(45, 50)), ""]
    wrapped = shapes.wrapped("\n".join(lines), 60).split("\n")
    assert margins.restored(wrapped, re.compile("Own: "))[0][:6] == lines[:6]


def test_wrapping_that_cuts_no_parenthesis_is_noticed():
    lines = [f"Own: {'b' * 19} {'c' * length} ddddddddddd{length}" for length in range(24, 34)]
    joined, warning = margins.restored(shapes.wrapped("\n".join(lines), 60).split("\n"), re.compile("Own: "))
    assert (joined[:10], "wrapped" in warning) == (lines, True)
    for remarks in ([f"   count = {count}" for count in range(10)], ["No symbol table info available."] * 10):
        listed = [part for remark in remarks for part in (lines[0], remark)]
        assert margins.restored(listed, re.compile("Own: ")) == (listed, None)


def test_chopped_lines_that_other_text_follows_are_not_joined_to_it():
    lines = [part for count in range(10) for part in (f"Own: ({'a ' * 27}", f"remark {count}")]
    kept, warning = margins.restored(lines, re.compile("Own: "))
    assert (kept[1::2], "chopped" in warning) == (lines[1::2], True)


def test_a_wrapped_log_keeps_its_threads_id_and_its_functions_names(read):
    thread = (
        "Current thread (0x00007f90e8060000):  GCTaskThread [stack: 0x00007f90ee61f000,0x00007f90ee71f000] [id=908]"
    )
    frame = "V  [libjvm.so+0x38e714]  CompileBroker::invoke_compiler_on_method(CompileTask*)+0x4c"
    log = re.sub("Current thread.*", thread, mac_log("".join(f"{frame}{n}\n" for n in range(8)), "SIGSEGV", 2, 0))
    report = read(shapes.wrapped(log, 80))
    assert report.crash.tid == 908 and "CompileBroker::invoke_compiler_on_method" in names(report)


def test_an_address_that_was_wrapped_onto_a_line_of_its_own(read):
    assert read(shapes.wrapped(WINDOWS, 80)).crash.cause == read(WINDOWS).crash.cause


@pytest.mark.parametrize("width", [76, 80, 85, 91, 120])
def test_chopped_lines_give_no_false_figure(width, read):
    log = death(25, "null").hs_err
    report, whole = read(shapes.chopped(log, width)), read(log)
    assert f"chopped at {width} columns" in report.warnings[0] and set(report.notes) <= set(whole.notes)
    assert (report.crashed_thread.name, blamed(report).name) == ("main", blamed(whole).name)
    figures, truth = report.crash.evidence.resources, whole.crash.evidence.resources
    assert all(getattr(figures, name) in (None, getattr(truth, name)) for name in figures.__match_args__)


def test_a_part_without_the_first_lines(read):
    log = death(25, "null").hs_err
    report, whole = read(between(log, "Current thread", "P R O C E S S")), read(log)
    assert (report.crash.cause, report.crash.tid, blamed(report)) == (whole.crash.cause, whole.crash.tid, blamed(whole))
    assert (report.jvm, report.pid, "only a part" in report.warnings[0]) == (None, None, True)


@pytest.mark.parametrize("first", ["Native frames", "C  [libdeaths.so"])
def test_frames_alone_invent_no_thread_or_jvm(first, read):
    report = read(between(death(25, "null").hs_err.partition("T H R E A D")[2], first, "\n\n") + "\n")
    crash, (thread,) = report.crash, report.threads
    assert (report.jvm, crash.tid, crash.signal, thread.tid, thread.name) == (None, None, None, None, "")
    assert (crash.component.name, crash.blame) == ("libdeaths.so", 0)
    assert "Deaths.main" in names(report) and not re.search("tid|Virtual|JVM:", shown(report))


@pytest.mark.parametrize(
    ("function", "whose", "step"),
    [
        ("Unsafe_GetByte", "java", "passed to Unsafe"),
        ("jni_GetLongField", "library", "passes to this JNI function"),
        ("Unsafe_DefineClass0", "jvm", "Rule out"),
    ],
)
def test_the_consoles_one_frame_in_a_function_that_trusts_its_caller(function, whose, step, read):
    top = console_lines(death(25, "null").hs_err)
    crash = read(re.sub(r"# C .*", f"# V  [libjvm.so+0xf160f4]  {function}+0x134", top)).crash
    assert (crash.component.kind, step in crash.cause.next_step) == (whose, True)


@pytest.mark.parametrize(("code", "cause"), [("-6 (SI_TKILL)", "abort"), ("0 (SI_USER)", "killed")])
def test_a_part_with_no_pid_takes_a_raised_signal_for_the_processs_own(code, cause, read):
    part = between(death(25, "null").hs_err, "Current thread", "Registers:")
    assert read(re.sub(r"si_code: .*", f"si_code: {code}, si_pid: 4711, si_uid: 0", part)).crash.cause.kind == cause


def test_a_part_of_a_macs_log_knows_a_raised_signal(read):
    frames = "C  [libsystem_kernel.dylib+0x9388]  __pthread_kill+0x8\nC  [libsystem_c.dylib+0x40cc4]  raise+0x20\n"
    log = mac_log(frames, "SIGSEGV", 2, 0)
    assert read(log[log.index("Current thread") :]).crash.cause.text == "The process sent itself SIGSEGV"


def test_the_consoles_sigbus_points_at_mapped_files_on_linux_alone(read):
    logs = death(25, "mapped").hs_err, death(25, "null").hs_err, mac_log("C  [libc.dylib+0x88]\n", "SIGBUS", 1, 8)
    causes = [read(log[: log.index("\n\n", log.index("Problematic"))] + "\n").crash.cause for log in logs]
    assert [(cause.kind, "full disk" in cause.next_step) for cause in causes] == [
        ("bad-access", True),
        ("bad-access", False),
        ("bad-access", False),
    ]


def test_java_frames_alone(read):
    compiled = "J 44 c2 shop.Till.scan()V (48 bytes) @ 0x00007f1a50112a44 [0x00007f1a50112900+0x144]\n"
    assert read(f"{compiled}j  shop.Main.run()V+7\n").crash.component.name == "shop.Till"
    assert read("j  shop.Main.run()V+7\n").crash.component is None  # what it called is missing


def test_the_first_lines_may_be_run_together_or_blacked_out(read):
    top = console_lines(death(25, "null").hs_err)
    assert read(top.replace("\n", " ")).crash == read(top).crash
    report = read(re.sub(r"([pt]id)=\d+", r"\1=XXXX", top))
    assert (report.pid, report.crash.signal, report.crash.component.name) == (None, "SIGSEGV", "libdeaths.so")


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("free", "heap-corruption"),
        ("throw", "uncaught-exception"),
        ("assert", "assertion"),
        ("smash", "stack-smashing"),
        ("fatal", "jni-fatal-error"),
    ],
)
def test_the_last_output_alone_has_the_cores_cause(way, cause):
    sample = death(25, way)
    report = dbgplugin.explain(sample.folder / "threads.txt")
    assert (report.source, report.crash.cause.kind) == ("console", cause)
    assert report.crash.cause.text == dbgplugin.explain(sample.path).crash.cause.text
    assert [len(thread.frames) for thread in report.threads] == ([3] if way == "fatal" else [])


def test_the_lines_around_a_log(read):
    top = console_lines(death(25, "null").hs_err)
    in_libc = re.sub(r"# C .*", "# C  [libc.so.6+0x2650f]  abort+0x170", top)
    assert read(f"free(): invalid pointer\n{in_libc}").crash.cause.kind == "heap-corruption"
    assert read(f"free(): invalid pointer\n{top}").crash.cause.kind == "bad-access"  # a child process's, perhaps
    qemu = "qemu: uncaught target signal 11 (Segmentation fault) - core dumped\n"
    assert read(f"{top}\n{qemu}").crash.evidence.emulator == "qemu"
    assert [reason.kind for reason in read(qemu).crash.reasons] == ["emulation"]
    refused = read("[0.003s][warning][os,thread] Failed to start thread - pthread_create failed (EPERM) for attributes")
    assert (refused.crash.cause.kind, refused.crash.reasons[0].subject, refused.threads) == ("no-thread", "seccomp", ())


@pytest.mark.parametrize("version", [8, 25])
def test_a_jvm_that_cannot_reserve_its_heap(version, read):
    said = run("sh", "-c", 'ulimit -v 4000000; "$0" -Xmx8g -version 2>&1; true', jdk(version) / "bin/java").stdout
    cause = read(said).crash.cause
    assert (cause.kind, cause.text) == ("out-of-memory", f"The JVM could not start: {said.splitlines()[1]}")
    with pytest.raises(dbgplugin.InputError):
        read("WARN Could not reserve enough space for the upload\n")


def test_a_log_in_reverse_order_is_named(read):
    report = read("\n".join(reversed(death(25, "null").hs_err.splitlines())))
    assert (report.crash.signal, "reverse order" in report.warnings[0]) == ("SIGSEGV", True)


def test_the_console_beside_a_log_has_the_threads_error(tmp_path):
    top = (
        "#\n# There is insufficient memory for the Java Runtime Environment to continue.\n# Cannot create GC thread.\n"
    )
    (tmp_path / "console").write_text(f"pthread_create failed (EPERM)\n{top}# An error report file is saved\n")
    error = "#  Out of Memory Error (workerManager.hpp:70), pid=7, tid=8\n"
    (tmp_path / "log").write_text(f"{top}# Possible reasons:\n{error}{MACOS[MACOS.index('------') :]}")
    assert dbgplugin.explain(tmp_path).crash.evidence.resources.thread_error == "EPERM"


def together(tmp_path, *texts):
    for number, text in enumerate(texts):
        (tmp_path / f"file{number}").write_text(text)
    return dbgplugin.explain(sorted(tmp_path.glob("file*")))


def test_a_core_and_its_log_and_another(tmp_path):
    sample = death(25, "null")
    report = dbgplugin.explain(sample.folder / "hs_err.log", sample.path, death(25, "mapped").folder / "hs_err.log")
    assert (report.source, report.crash.cause.kind, bool(report.crash.evidence.resources.memory)) == (
        "core",
        "null-pointer",
        True,
    )
    assert re.match(r"not used: \S*mapped\S* is of another process", report.warnings[0])


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_a_backtrace_and_the_consoles_lines(debugger, tmp_path):
    top, listed = console_lines(death(25, "null").hs_err), accounts.backtrace(debugger, "null").read_text()
    report = together(tmp_path, listed, top)
    assert (report.crash.signal, report.jvm.arch, report.crash.component.name) == ("SIGSEGV", "x86_64", "libdeaths.so")
    assert names(report) == ["store::null_row", "store::dispatch", "Java_Deaths_die"]
    assert "another process" in together(tmp_path, listed, console_lines(death(25, "mapped").hs_err)).warnings[0]


def test_apples_report_has_the_address_and_callers_that_the_console_lacks(tmp_path):
    top, apple = console_lines(MACOS).replace("SIGFPE (0x8)", "SIGSEGV (0xb)"), SAMPLES["ips"]()
    report = together(tmp_path, apple, top)
    assert (report.crash.address, names(report)) == (
        0x10000018,
        ["codec_version", "codec::decode", "Java_shop_Codec_decode"],
    )
    assert (
        "another process"
        in together(tmp_path, apple, top.replace("pid=977", "pid=8").replace("104a", "105a")).warnings[0]
    )


def test_the_kernel_has_the_address_that_the_console_lacks(tmp_path):
    top = console_lines(death(25, "null").hs_err)
    line = accounts.SEGFAULT.replace("00007f10aa404007", re.search(r"pc=0x(\w+)", top)[1])
    assert together(tmp_path, top, line).crash.cause.kind == "null-pointer"
    assert "another process" in together(tmp_path, top, accounts.SEGFAULT).warnings[0]


def test_one_text_or_folder_may_hold_several_accounts(tmp_path, read):
    top, listed = console_lines(death(25, "null").hs_err), accounts.backtrace("gdb", "null").read_text()
    expected = names(together(tmp_path, top, listed))
    assert names(dbgplugin.explain(tmp_path)) == expected
    assert [len(group.cores) for group in dbgplugin.triage(tmp_path).groups] == [1]
    assert names(read(f"It crashed:\n{top}\n\nand gdb says\n\n{listed}")) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"JAVA PROFILE 1.0.2\0", "heap dump.*MAT"),
        (b"FLR\0\0\2\0\1" + bytes(99), "Flight Recorder.*Mission Control"),
        (b'1TISIGINFO     Dump Event "gpf" received\n', "OpenJ9.*jdmpview"),
        (b"[0.012s][info][gc] Using G1\n", "collector's log.*GCViewer"),
        (b'Exception in thread "main" java.lang.IllegalStateException\n\tat A.b(A.java:1)\n', "Java exception"),
        (b"java.lang.OutOfMemoryError: Java heap space\n\tat A.b(A.java:1)\n", "OutOfMemoryError.*MAT"),
        (b"    Reason:       OOMKilled\n", "dmesg"),
        (b"\x89PNG\r\n\x1a\n\0\0", "the text itself"),
        (b"Dear support,\n", "hs_err"),
    ],
)
def test_what_is_refused_is_named(content, words, read):
    with pytest.raises(dbgplugin.InputError, match=words) as raised:
        read(content)
    assert "ulimit" not in str(raised.value)
