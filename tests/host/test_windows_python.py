"""On Windows' Python, under Wine, each command that reads files does what it does on Linux."""

import json
import re
import shutil
import signal
import stat
import sys
import tarfile
import zipfile
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from tests.support import cli, windows, windows_host
from tests.support.cache import CHECKOUT, cached, digest
from tests.support.cores import core
from tests.support.live import until
from tests.support.matrix import wide
from tests.support.programs import ZOO, build
from tests.support.tools import program, run
from tests.support.windows import windows_path
from tests.support.windows_host import jstack_walk

ODD_NAME = "сбой [1] 崩溃"
SCRIPTS = Path(__file__).parent


@pytest.fixture
def temporary(tmp_path_factory):
    """A temporary folder for the program, which must leave it empty."""
    folder = tmp_path_factory.mktemp("temporary")
    yield folder
    assert list(folder.rglob("*")) == []


@pytest.fixture(scope="module")
def small_core(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "core"
    cli.jstack_walk("slim", core(21).path, "-o", path)
    return path


def with_slashes(text):
    return re.sub(r"\\+", "/", text.replace("Z:\\", "\\"))


def thread_dump_naming(thread):
    return core(21).dump.partition("\n#")[0].replace("zoo-deadlock-a", thread)


def same_on_both(*words, cwd=None, **options):
    """The output, which must be Linux's but for the spelling of paths."""
    ours = jstack_walk(*words, cwd=cwd, **options).stdout
    assert with_slashes(ours) == with_slashes(cli.jstack_walk(*words, cwd=cwd).stdout)
    return ours


def test_a_linux_core_walks_the_same(tmp_path):
    (tmp_path / ODD_NAME).mkdir()
    (named := tmp_path / ODD_NAME / "core").symlink_to(core(21).path)
    ours = json.loads(jstack_walk("core", named, "--json", "--locals").stdout)
    assert ours == cli.core_report(named, "--locals")
    names = {name for thread in ours["threads"] for name in cli.frame_names(thread)}
    assert {"zoo_fault", "Zoo.inC", "JavaCalls::call_helper"} <= names  # the last was demangled in a child


def test_a_windows_log_finds_its_dll_where_it_was_loaded():
    assert re.search(r"Blame: .*zoo_fault.*zoo\.c:10", same_on_both("explain", windows.crash().log))


def test_triage_expands_wildcards_and_its_workers_leave_nothing(tmp_path, small_core, temporary):
    (folder := tmp_path / ODD_NAME).mkdir()
    shutil.copy(windows.crash().log, folder / "windows.log")
    run(program("zstd"), small_core, "-o", folder / "core.zst")
    with zipfile.ZipFile(folder / "ticket.zip", "w") as archive:  # whose library is open while it is read
        archive.write(core(17).folder / "hs_err.log", "hs_err.log")
        archive.write(build(ZOO, 17) / "libzoo.so", "lib/libzoo.so")
    options = "--json", "--jobs", 2, "--html"
    ours = jstack_walk("triage", f"{ODD_NAME}\\*", *options, "ours.html", cwd=tmp_path, temporary=temporary).stdout
    named = sorted(path.relative_to(tmp_path) for path in folder.iterdir())
    theirs = cli.jstack_walk("triage", *named, *options, "theirs.html", cwd=tmp_path).stdout
    assert with_slashes(ours) == with_slashes(theirs)
    assert sorted(len(group["cores"]) for group in json.loads(ours)["groups"]) == [1, 2]
    pages = [with_slashes((tmp_path / name).read_bytes().decode()) for name in ("ours.html", "theirs.html")]
    assert pages[0] == pages[1]
    assert not (tmp_path / "ours.html").stat().st_mode & stat.S_IRWXO  # Wine turns an access list into a mode


def test_pipes_carry_the_same_bytes_as_on_linux(tmp_path, small_core, temporary):
    """A core has every byte that text mode would change, and no code page has all of the thread's name."""
    dump = tmp_path / "threads.txt"
    dump.write_text(thread_dump_naming(ODD_NAME), encoding="utf-16")  # as PowerShell saves it
    for source, expected in (small_core, "zoo_fault"), (dump, ODD_NAME):
        words = windows_host.command("explain", "-", temporary=temporary)
        windows_host.python(SCRIPTS / "piped.py", source, tmp_path / "out", *words)
        theirs = run("sh", "-c", 'exec "$0" explain - <"$1"', cli.COMMAND, source).stdout
        assert (tmp_path / "out").read_bytes() == theirs.encode() and expected in theirs


def test_a_reader_that_stops_early_ends_it_quietly(small_core):
    done = windows_host.python(SCRIPTS / "piped.py", small_core, "", *windows_host.command("core", "-", "--json"))
    assert (done.stdout.strip(), done.stderr) == ("141", "")


def test_a_console_gets_colours_and_any_character(tmp_path):
    (tmp_path / "threads.txt").write_text(thread_dump_naming("сбой"))
    screen = windows_host.on_console(*windows_host.command("explain", tmp_path / "threads.txt"))
    assert "сбой" in screen and "deadlock" in screen and "Traceback" not in screen
    probe = "import sys; from dbgplugin.model.host import *; print(is_terminal(sys.stdout), is_terminal(open('NUL')))"
    assert re.search("True.*False", windows_host.on_console("-c", probe))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("pid 1234", "a live JVM can be read only on Linux and macOS; save a dump with 'jcmd 1234"),
        ("doctor", "'jstack-walk doctor' needs Linux or macOS"),
        ("explain *.mdmp", "*.mdmp matches no file"),
        *wide(
            ("explain --pid 1234", "a live JVM can be read only on Linux"),
            ("memory --pid 1234", "a live JVM can be read only on Linux"),
            ("slim --pid 1234 -o x", "a live JVM can be read only on Linux"),
            ("gdb -batch", "'jstack-walk gdb' needs Linux or macOS"),
            ("init lldb", "'jstack-walk init' needs Linux or macOS"),
            ("core a.log --compare", "--compare runs a debugger"),
            ("core ?.log", "?.log matches 2 files"),
            ("explain NUL", "NUL is a device"),
            ("triage a.log --html NUL", "NUL is a folder, a pipe or a device"),
            ("triage a.log --html a?b", "a?b cannot be written"),
            ("triage a.log --html b.log", "b.log exists and is not a triage page"),
            ("triage a.log --html A.LOG --force", "A.LOG is an input"),
        ),
    ],
)
def test_what_cannot_be_done_is_said_plainly(tmp_path, words, message):
    for name in "a.log", "b.log":
        shutil.copy(core(21).folder / "hs_err.log", tmp_path / name)
    assert message in jstack_walk(*words.split(), status=2, cwd=tmp_path).stderr
    assert {path.name: path.read_text(errors="replace") for path in tmp_path.iterdir()} == dict.fromkeys(
        ["a.log", "b.log"], core(21).hs_err
    )


def test_an_archives_names_stay_inside_its_folder(tmp_path, temporary):
    escape = tmp_path / "escaped.log"
    names = windows_path(escape), "a/Z:escaped.log", ".. /.. /escaped.log", "NUL", "a.log:stream", "why?.log"
    with tarfile.open(tmp_path / "logs.tar", "w") as archive:
        for name in names:
            archive.add(core(21).folder / "hs_err.log", name)
    assert "zoo_fault" in jstack_walk("explain", "logs.tar", cwd=tmp_path, temporary=temporary).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["logs.tar"]


def test_a_path_from_the_target_never_leads_to_a_share_or_a_device():
    joined = {
        r"\\server\share\a.dll": "/server/share/a.dll",
        "//server/share/a.so": "/server/share/a.so",
        r"/\server\share": "/server/share",
        r"\\?\UNC\server\share": "/_/UNC/server/share",
        r"\??\UNC\server\share": "/__/UNC/server/share",
        r"\\.\pipe\a": "/./pipe/a",
        "lib/com1.dll": r"D:\top\lib/_com1.dll",
        "C:a": r"D:\top\C_a",
        r"C:\jdk\bin\jvm.dll": "C:/jdk/bin/jvm.dll",
        "../lib/console.so": r"D:\top\../lib/console.so",
        "lib/*": r"D:\top\lib/*",
    }
    script = "import sys; from dbgplugin.model.host import join; [print(join('D:\\\\top', p)) for p in sys.argv[1:]]"
    assert windows_host.python("-c", script, *joined).stdout.splitlines() == list(joined.values())


def test_slim_writes_the_same_core_without_fork(tmp_path, small_core):
    shutil.copy(small_core, tmp_path / "slim")  # an earlier output, which is replaced
    jstack_walk("slim", core(21).path, "-o", tmp_path / "slim")
    assert (tmp_path / "slim").read_bytes() == small_core.read_bytes()


@pytest.mark.wide
def test_memory_writes_the_same_files_and_removes_the_core_that_it_mapped(tmp_path, temporary):
    run("tar", "--sparse", "--zstd", "-cf", tmp_path / "core.tar.zst", "-C", core(21).folder, "core")
    words = "memory", tmp_path / "core.tar.zst", "--json"
    ours = jstack_walk(*words, "--hprof", tmp_path / "a.hprof", "--html", tmp_path / "a.html", temporary=temporary)
    theirs = cli.jstack_walk(*words, "--hprof", tmp_path / "b.hprof", "--html", tmp_path / "b.html")
    assert json.loads(ours.stdout) == json.loads(theirs.stdout) and json.loads(ours.stdout)["heap"]["objects"] > 10_000
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
    after_time = len("JAVA PROFILE 1.0.2\0") + 12
    assert (tmp_path / "a.hprof").read_bytes()[after_time:] == (tmp_path / "b.hprof").read_bytes()[after_time:]


@pytest.mark.wide
@pytest.mark.parametrize("tool", ["gzip", "xz", "bzip2", "lz4", "zstd"])
def test_a_compressed_core_explains_the_same(tmp_path, small_core, temporary, tool):
    run("sh", "-c", '"$0" -c <"$1" >"$2"', program(tool), small_core, tmp_path / "packed")
    assert "zoo_fault" in same_on_both("explain", tmp_path / "packed", temporary=temporary)


@pytest.mark.wide
@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_triages_workers_clean_up_however_it_is_ended(tmp_path, temporary, ending, status):
    run("tar", "--sparse", "--zstd", "-cf", tmp_path / "0.tar.zst", "-C", core(21).folder, "core")
    for number in range(1, 20):
        shutil.copy(tmp_path / "0.tar.zst", tmp_path / f"{number}.tar.zst")
    words = windows_host.command("triage", tmp_path, "--jobs", 2, temporary=temporary)
    with windows_host.start(*words, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE) as command:
        until(lambda: len(list(temporary.iterdir())) == 2)
        command.send_signal(ending)
        assert (command.stderr.read(), command.wait()) == (b"", status)
    until(lambda: not any(temporary.iterdir()))


@pytest.mark.wide
def test_pc_and_print_say_the_same():
    report = cli.core_report(core(21).path)
    assert "zoo_fault" in same_on_both(
        "pc", report["threads"][0]["frames"][report["crash"]["frame"]]["pc"], core(21).path
    )
    lock = re.search(r"waiting to lock <(0x\w+)>", core(21).dump)[1]
    assert "java.lang.Object" in same_on_both("print", lock, core(21).path)


@pytest.mark.wide
@pytest.mark.parametrize("kind", ["stacks", "full"])
def test_a_minidump_reads_the_same(tmp_path, kind):
    crash = windows.crash(minidump=kind)
    system = "--sysroot", windows.PREFIX / "drive_c"  # where Linux finds the DLLs that Windows has at hand
    assert "Zoo.inC" in same_on_both("explain", crash.folder, *system)
    assert "zoo_fault" in same_on_both("core", crash.path, "--json", *system)
    if kind == "full":
        assert "java.lang.String" in same_on_both("memory", crash.path)
    jstack_walk("slim", crash.path, *system, "-o", tmp_path / "ours")
    cli.jstack_walk("slim", crash.path, *system, "-o", tmp_path / "theirs")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


@pytest.mark.wide
def test_a_library_is_found_in_a_jar(tmp_path, temporary):
    for crash, library in (
        (windows.crash(), windows.crash().build / "zoo.dll"),
        (core(21), build(ZOO, 21) / "libzoo.so"),
    ):
        (folder := tmp_path / library.suffix).mkdir()
        (folder / "hs_err.log").write_text(crash.hs_err.replace(library.parent.name, "gone"))
        with zipfile.ZipFile(folder / "app.jar", "w") as jar:
            jar.write(library, f"native/{library.name}")
        assert "zoo.c:10" in same_on_both("explain", folder / "hs_err.log", temporary=temporary)


@pytest.mark.wide
def test_the_python_api_works_in_threads(small_core):
    script = """if True:
        import dbgplugin, pathlib, sys
        from concurrent.futures import ThreadPoolExecutor
        core, log = map(pathlib.Path, sys.argv[1:])
        print(dbgplugin.explain(log).crash.cause, len(dbgplugin.walk_core(core).threads))
        print([group.signature for group in dbgplugin.triage([core, log], executor=ThreadPoolExecutor(2)).groups])
    """
    paths = small_core, windows.crash().log
    ours = windows_host.python("-c", script, *map(windows_path, paths)).stdout
    assert ours == run(sys.executable, "-c", script, *paths).stdout and "zoo_fault" in ours


@pytest.mark.wide
@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_the_oldest_and_newest_python_do_the_same(tmp_path, small_core, temporary, version):
    run(program("zstd"), small_core, "-o", packed := tmp_path / "core.zst")
    options = {"version": version, "temporary": temporary}
    table = jstack_walk("triage", packed, windows.crash().log, "--html", tmp_path / "page", **options).stdout
    assert table.count("in zoo_fault < zoo_act") == 2
    assert "java.lang.String" in jstack_walk("memory", core(21).path, **options).stdout
    walk = jstack_walk("core", packed, **options).stdout
    assert ("JavaCalls::call_helper" in walk) == ("the demangler needs Python 3.10" not in walk) == (version != "3.9")


@pytest.mark.wide
def test_windows_own_pip_installs_it_from_wheels(tmp_path):
    version = windows.USUAL_PYTHON

    def download(folder):
        windows_host.pip_for_windows("download", version, "--dest", folder)

    wheels = cached(f"windows/wheels-{version}-{digest(CHECKOUT / 'pyproject.toml')}", download)
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, CHECKOUT)
    venv = tmp_path / f"{ODD_NAME} venv"
    windows_host.wine(windows_host.interpreter(version), "-m", "venv", windows_path(venv), timeout=900)
    sources = "--isolated", "--no-index", "--find-links", windows_path(wheels), "--find-links", windows_path(tmp_path)
    windows_host.wine(venv / "Scripts/pip.exe", "install", "--no-compile", *sources, "jstack-walk", timeout=900)

    def installed(*words):
        return windows_host.wine(venv / "Scripts/jstack-walk.exe", *words, cwd=tmp_path).stdout

    assert installed("--version") == cli.jstack_walk("--version").stdout
    inputs = windows_path(core(21).path), windows_path(windows.crash().log)
    assert installed("triage", *inputs, "--jobs", "2").count("in zoo_fault < zoo_act") == 2
    assert "java.lang.String" in installed("memory", inputs[0])
    assert "JavaCalls::call_helper" in installed("core", inputs[0])
