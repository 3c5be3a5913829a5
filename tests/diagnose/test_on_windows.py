"""Windows' own deaths, in made-up logs of the shapes that public ones have. test_under_wine.py has real ones."""

import re

import pytest

import dbgplugin
from dbgplugin.model.owners import Owner, owner_of
from tests.support.crash_logs import WINDOWS
from tests.support.deaths import blamed

pytestmark = pytest.mark.portable
LOG = WINDOWS.replace("\r\n", "\n")
ERROR = "EXCEPTION_ACCESS_VIOLATION (0xc0000005) at pc=0x00007ffb10001234"
SIGINFO = "EXCEPTION_ACCESS_VIOLATION (0xc0000005), writing address 0x0000000000000018"
DLLS = "Dynamic libraries:\n0x00007ffb10000000 - 0x00007ffb10040000 \tC:\\shop\\codec.dll\n\n"
DBGHELP = (
    "dbghelp: loaded successfully - version: 4.0.5 - missing functions: none\n"
    "symbol engine: initialized successfully - sym options: 0x614 - pdb path: .;C:\\jdk\\bin;C:\\Windows\\SYSTEM32\n\n"
)
OF_LINUX = re.compile(r"ulimit|/proc|gdb|\bcore\b|Valgrind|mprotect|SELinux|seccomp|container|max_map|libjsig|SIG[A-Z]")
NO_MEMORY = """#
# There is insufficient memory for the Java Runtime Environment to continue.
# Native memory allocation (mmap) failed to map 268435456 bytes for G1 virtual space
"""
SAVED = "# An error report file with more information is saved as:\n# C:\\shop\\hs_err_pid6120.log\n"
REFUSED = "OpenJDK 64-Bit Server VM warning: INFO: os::commit_memory(0x0000000700000000, 268435456, 0) failed; error="


@pytest.fixture
def read(tmp_path):
    """Explains a text, and holds every sentence of the answer against the words of Linux."""

    def report(text, encoding="utf-8"):
        (tmp_path / "log").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        found = dbgplugin.explain(tmp_path / "log")
        cause, reasons = found.crash.cause, found.crash.reasons
        said = cause.text, cause.next_step, *cause.notes, *found.notes, *found.warnings, *(one.text for one in reasons)
        assert not OF_LINUX.search(" ".join(said))
        return found

    return report


def raised(code, name=None, rest="", old=False):
    """The log of an exception. JDK 8 and older give only its number in `siginfo`."""
    error = f"{name} ({code:#x}) at pc=0x00007ffb10001234" if name else f"Internal Error ({code:#x})"
    info = f"ExceptionCode={code:#x}" if old else f"{name or 'EXCEPTION_??'} ({code:#x})"
    return LOG.replace(ERROR, error).replace(SIGINFO, info + rest).replace("vm_info", DLLS + "vm_info")


def violation(rest, **options):
    return raised(0xC0000005, "EXCEPTION_ACCESS_VIOLATION", rest, **options)


def listed(*numbers):
    return ", ExceptionInformation=" + "".join(f"{number:#018x} " for number in numbers)


def called_from_codec(*modules):
    inner = "".join(f"C  [{module}+0x1234]\n" for module in modules)
    return LOG.replace("C  [codec.dll+0x1234]  (no source info available)\n", inner)


def out_of_memory(frames="V  [jvm.dll+0x7020e9]", thread="Unknown thread", left=100, message=NO_MEMORY):
    return f"""{message}# Possible reasons:
#  Out of Memory Error (os_windows.cpp:3714), pid=6120, tid=412
#
# Java VM: OpenJDK 64-Bit Server VM (21.0.5+11-LTS, mixed mode, g1 gc, windows-amd64)

---------------  T H R E A D  ---------------

Current thread (0x0000021a4c0e1000):  JavaThread "{thread}" [_thread_in_vm, id=412, stack(0x1000,0x2000)]

Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)
{frames}

---------------  S Y S T E M  ---------------

Memory: 4k page, system-wide physical 16384M (5000M free)
TotalPageFile size 20480M (AvailPageFile size {left}M)
current process commit charge ("private bytes"): 70M, peak: 326M

vm_info: OpenJDK 64-Bit Server VM (21.0.5+11-LTS) for windows-amd64 JRE (21.0.5+11-LTS)
"""


DEATHS = [
    (violation(", reading address 0x0000021a00000000"), "bad-address", "A read went to the bad address 0x21a00000000$"),
    (violation(", writing address 0x0000000000000000", old=True), "null-pointer", "A write went"),
    (violation(", writing address 0x00007ffb10030000"), "bad-address", "A write .* in codec.dll"),
    (violation(", reading address 0xffffffffffffffff"), "bad-address", "A pointer that is no address at all"),
    (violation(", data execution prevention violation at address 0x0000021a00000000"), "bad-call", "0x21a00000000"),
    (violation(listed(8, 0), old=True), "bad-call", "null function pointer"),
    (violation(""), "bad-access", "address that the input lacks"),
    (raised(0x80000001, "EXCEPTION_GUARD_PAGE", listed(1, 1 << 40)), "bad-address", "A write .* in a guard page"),
    (raised(0xC0000006, "EXCEPTION_IN_PAGE_ERROR", ", reading address 0x0000021a00000000"), "in-page-error", "file$"),
    (
        raised(0xC0000006, "EXCEPTION_IN_PAGE_ERROR", listed(8, 0x7FFB10001234, 0xFFFFFFFFC000020C), old=True),
        "in-page-error",
        "a page of codec.dll: the network connection was lost",
    ),
    (raised(0xC00000FD, "EXCEPTION_STACK_OVERFLOW", listed(1, 0xA1B2303FF8)), "stack-overflow", "of 1 MiB overflowed"),
    (raised(0xC0000374, "EXCEPTION_HEAP_CORRUPTION", listed(1 << 40)), "heap-corruption", "corrupt"),
    (raised(0xC0000374, old=True), "heap-corruption", "corrupt"),
    (raised(0xC0000409, rest=listed(2)), "stack-smashing", "overrun"),
    (raised(0xC0000409, rest=listed(7)), "abort", "aborted"),
    (raised(0xC0000409, rest=listed(10)), "bad-call", "Control Flow Guard"),
    (raised(0xC0000409, rest=listed(39)), "abort", "number 39"),
    (raised(0xC0000409), "abort", "^A fail-fast check"),
    (raised(0x40000015), "abort", r"abort\(\) was called"),
    (raised(0xE06D7363, rest=listed(0x19930520, 8, 8, 0x7FFB10000000), old=True), "uncaught-exception", r"A C\+\+"),
    (raised(0x20474343, rest=listed(1 << 40)), "uncaught-exception", r"A C\+\+"),
    (raised(0xC06D007E), "uncaught-exception", "0xc06d007e: a delay-loaded DLL was not found"),
    (raised(0x6BA), "uncaught-exception", "exception 0x6ba$"),
    (raised(0xC0000094, "EXCEPTION_INT_DIVIDE_BY_ZERO"), "arithmetic", "integer division by zero"),
    (raised(0xC0000090, "EXCEPTION_FLT_INVALID_OPERATION"), "arithmetic", "trapped"),
    (raised(0xC000001D, "EXCEPTION_ILLEGAL_INSTRUCTION"), "illegal-instruction", "illegal instruction"),
    (raised(0x80000003, "EXCEPTION_BREAKPOINT"), "illegal-instruction", "trap instruction"),
]


@pytest.mark.parametrize(("text", "kind", "words"), DEATHS, ids=[f"{kind}-{words}" for _, kind, words in DEATHS])
def test_each_exception_with_and_without_the_top_of_its_log(read, text, kind, words):
    for part in (text, text[text.index("Current thread") :]):
        crash = read(part).crash
        assert (crash.cause.kind, crash.evidence.os) == (kind, "windows")
        assert re.search(words, crash.cause.text)


def test_a_pointer_that_the_cpu_refused_has_no_direction(read):
    assert read(violation(", reading address 0xffffffffffffffff")).crash.evidence.access is None


@pytest.mark.parametrize(("address", "count"), [(0xFEEEFEF6, 1), (0xDDDDDDDD, 1), (0xFEEE0000, 0)])
def test_a_pointer_that_was_read_from_a_debug_heaps_free_block(read, address, count):
    notes = read(violation(f", reading address {address:#018x}")).crash.cause.notes
    assert sum(note.endswith("memory that was freed") for note in notes) == count


def test_the_consoles_lines_of_an_exception_with_no_name_are_no_internal_error(read):
    text = raised(0xE06D7363)
    assert read(text[: text.index("-----")]).crash.cause.kind == "uncaught-exception"


def test_deep_recursion_does_not_make_an_access_violation_an_overflow(read):
    text = called_from_codec(*["codec.dll"] * 150).replace("0x0000000000000018", "0x0000021a00000000")
    assert read(re.sub("Stack: .*", "", text)).crash.cause.kind == "bad-address"


def test_windows_has_no_signal_handlers_that_interrupt_java(read):
    text = LOG.replace("Java_shop_Codec_decode", "decode").replace("_thread_in_native", "_thread_in_Java")
    assert read(text.replace("j  shop.Codec.decode([B)I+0\n", "")).crash.reasons == ()


@pytest.mark.parametrize(
    ("modules", "kind", "name"),
    [
        (("ntdll.dll", "KERNELBASE.dll", "ucrtbase.dll", "VCRUNTIME140.dll", "MSVCP140.dll"), "library", "codec.dll"),
        (("apphelp.dll", "USER32.dll", "COMCTL32.dll", "windows.storage.dll"), "library", "codec.dll"),
        (("libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll"), "library", "codec.dll"),
        (("ntdll.dll", "igxelpicd64.dll", "OPENGL32.dll"), "driver", "igxelpicd64.dll"),
        (("RTSSHooks64.dll", "GDI32.dll"), "agent", "RTSSHooks64.dll"),
        (("ntdll.dll", "userdata.dll"), "library", "userdata.dll"),
    ],
)
def test_blame_passes_windows_and_its_runtimes(read, modules, kind, name):
    report = read(called_from_codec(*modules))
    assert (blamed(report).module, report.crash.component.kind, report.crash.component.name) == (name, kind, name)
    assert (name in report.crash.cause.next_step) == (kind != "library")


@pytest.mark.parametrize("name", ["versioning.dll", "hidapi.dll", "user32-helper.dll", "libuser32.so", "jvmci.dll"])
def test_a_name_that_only_resembles_one_of_windows(name):
    assert owner_of(name) is Owner.APPLICATION


def on_vm_thread(text, operation):
    text = re.sub('JavaThread "main".*', 'VMThread "VM Thread" [stack: 0x1000,0x2000] [id=412]', text)
    return text.replace("VM state", f"VM_Operation (0x000000a1b24fe980): {operation}, mode: safepoint\n\nVM state")


@pytest.mark.parametrize(("operation", "reasons"), [("GenCollectFull", ["heap-damaged"]), ("GetOrSetLocal", [])])
def test_without_symbols_its_operation_shows_that_the_vm_thread_was_collecting(read, operation, reasons):
    text = on_vm_thread(called_from_codec("jvm.dll", "jvm.dll"), operation)
    assert [reason.kind for reason in read(text).crash.reasons] == reasons


@pytest.mark.parametrize(("operation", "is_exit"), [("Exit", True), ("Halt", True), ("RedefineClasses", False)])
def test_a_dll_that_fails_as_the_process_exits(read, operation, is_exit):
    assert ("as the process exited" in read(on_vm_thread(LOG, operation)).crash.cause.next_step) == is_exit


def test_only_an_agents_own_line_names_one(read):
    agent = "C:\\tools\\probe.dll path:C:\\tools\\probe.dll, loaded, initialized, options:none\n"
    for section, agents in ((" none\n", ()), (f"\n{agent}", ("probe.dll",))):
        for following in (DBGHELP, "a later line with a path: C:\\jdk\n"):
            text = LOG.replace("vm_info", f"JVMTI agents:{section}\n{following}vm_info")
            assert read(text).crash.evidence.agents == agents


@pytest.mark.parametrize(("folder", "encoding"), [("OneDrive - Shop", "ascii"), ("Иван", "cp1251"), ("表ソ", "cp932")])
def test_an_agents_folder_is_not_taken_for_it(read, folder, encoding):
    arguments = f"VM Arguments:\njvm_args: -javaagent:C:\\Users\\{folder}\\probe.jar -Xss1m\n\n"
    assert read(LOG.replace("vm_info", arguments + "vm_info"), encoding).crash.evidence.agents == ("probe.jar",)


@pytest.mark.parametrize("launcher", ["jli.dll", "java.exe", "JAVAW.EXE", "eclipse_11911.dll", "shop64.exe"])
@pytest.mark.parametrize("thread", ["Unknown thread", "main"])
def test_what_started_the_jvm_is_not_blamed_for_its_lack_of_memory(read, launcher, thread):
    frames = f"V  [jvm.dll+0x7020e9]\nV  [jvm.dll+0x47b2a1]\nC  [{launcher}+0x53a5]\nC  [KERNEL32.DLL+0x27e49]"
    crash = read(out_of_memory(frames, thread)).crash
    assert (crash.cause.kind, crash.blame, crash.component.kind) == ("out-of-memory", None, "jvm")


def test_a_library_that_asked_a_running_jvm_for_memory_is(read):
    frames = "V  [jvm.dll+0x7020e9]\nC  [codec.dll+0x53a5]\n\nJava frames:\nj  shop.Codec.decode([B)I+0"
    assert blamed(read(out_of_memory(frames, "main"))).module == "codec.dll"


@pytest.mark.parametrize(("left", "certain"), [(0, [True]), (100, [True]), (300, [False]), (9000, [])])
def test_the_page_file_by_the_logs_figures(read, left, certain):
    report = read(out_of_memory(left=left))
    assert [reason.certain for reason in report.crash.reasons if reason.subject == "page-file"] == certain
    assert "page file" in report.crash.cause.next_step
    assert any(note.endswith("of a limit of 20 GiB, 70 MiB of it by this process") for note in report.notes)


@pytest.mark.parametrize(
    ("error", "reasons"),
    [("'Die Auslagerungsdatei ist zu klein' (DOS error/errno=1455)", 1), ("'Access denied' (DOS error/errno=5)", 0)],
)
@pytest.mark.parametrize("log", ["", out_of_memory(left=9000)], ids=["console", "with-log"])
def test_the_page_file_by_windows_own_word(read, error, reasons, log):
    crash = read(f"{REFUSED}{error}\n{NO_MEMORY}{SAVED}{log}").crash
    assert [(reason.subject, reason.certain) for reason in crash.reasons] == [("page-file", True)] * reasons


def test_a_thread_that_windows_refused(read):
    message = NO_MEMORY.rpartition("Native")[0] + "Cannot create worker GC thread. Out of system resources.\n"
    output = '[os,thread] Failed to start thread "worker" - _beginthreadex failed (EACCES) for attributes\n'
    assert [read(text).crash.cause.kind for text in (out_of_memory(message=message), output)] == ["no-thread"] * 2


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("Process finished with exit code -1073740791 (0xC0000409)", "abort"),
        ("> Process 'command 'java.exe'' finished with non-zero exit value -1073740940", "heap-corruption"),
        ("[ERROR] Process Exit Code: -1073741571", "stack-overflow"),
        ("Java Result: 3221225477", "bad-access"),
    ],
)
def test_an_exit_code_is_all_that_some_deaths_leave(read, line, kind):
    assert read(f"Starting the shop\n{line}\n").crash.cause.kind == kind


@pytest.mark.parametrize("line", ["Process finished with exit code -1073741510", "the hash code is -1073740791"])
def test_ctrl_c_and_other_numbers_are_no_deaths(read, line):
    with pytest.raises(dbgplugin.InputError):
        read(f"Starting the shop\n{line}\n")


@pytest.mark.parametrize("count", [127, 128])
def test_the_jvm_lists_only_so_many_dlls(read, count):
    rows = "".join(f"{n << 32:#018x} - {(n << 32) + 4096:#018x} \tC:\\shop\\{n}.dll\n" for n in range(1, count + 1))
    text = re.sub(r"C  \[codec.dll\+0x1234\].*", "C  0x00007ffb10001234", LOG)
    warnings = read(text.replace("vm_info", f"Dynamic libraries:\n{rows}\nvm_info")).warnings
    assert any("first 128 DLLs" in warning for warning in warnings) == (count == 128)
