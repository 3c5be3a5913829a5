"""A Windows log gains frames and names from the DLLs at hand, and never from other builds."""

import re
import shutil
import zipfile
from dataclasses import replace

import pytest

from dbgplugin import api
from tests.support import dlls, windows
from tests.support.matrix import wide
from tests.support.programs import ZOO
from tests.support.tools import run

C_FRAMES = ["zoo_fault", "zoo_act", "Java_Zoo_inC"]


@pytest.fixture(scope="module")
def crash():
    return windows.crash()


@pytest.fixture
def read(crash, tmp_path):
    """Reads a log as on another machine, where zoo.dll is only what the test puts beside it."""

    def read_text(text=crash.hs_err, **options):
        (tmp_path / "hs_err.log").write_text(text.replace(windows.windows_path(crash.build), r"D:\App\lib"))
        return api.explain(tmp_path / "hs_err.log", **options)

    return read_text


def native(report):
    return [frame for frame in report.crashed_thread.frames if frame.kind == "native"]


def with_list(text, *lines):
    """With other native frames. Windows' dbghelp lists them all, where Wine's stops after the first."""
    return re.sub(r"(Native frames.*\n)(.+\n)+", lambda found: found[1] + "".join(f"{one}\n" for one in lines), text)


def stripped(crash, folder):
    run(windows.mingw("strip"), crash.build / "zoo.dll", "-o", folder / "zoo.dll")
    size = dlls.opened(folder / "zoo.dll").image.size
    found = re.search(r"(0x\w+) - (0x\w+)\s.*zoo\.dll", crash.hs_err)
    return crash.hs_err.replace(found[0], found[0].replace(found[2], f"{int(found[1], 16) + size:#018x}"))


@pytest.mark.parametrize("version", [windows.USUAL_JDK, *wide(*set(windows.JDKS) - {windows.USUAL_JDK})])
def test_the_frames_between_the_fault_and_java_are_found(version):
    crash = windows.crash(version)
    report = api.explain(crash.log)
    frames = native(report)
    asked = [frame.module_offset - bool(index) for index, frame in enumerate(frames)]
    truth = [rows[0] for rows in dlls.symbolized(crash.build / "zoo.dll", asked)]
    assert [(frame.symbol, frame.file, frame.line) for frame in frames] == truth
    assert [frame.symbol for frame in frames] == C_FRAMES and report.crashed_thread.frames[3].name == "Zoo.inC"
    assert report.crashed_thread.gaps == () and not any(".dll" in text for text in report.warnings)


def test_without_the_dll_the_gap_stays_and_the_file_is_asked_for(read):
    report = read()
    assert [frame.symbol for frame in native(report)] == [None] and report.crashed_thread.gaps == (1,)
    assert any("not found" in text and "zoo.dll" in text for text in report.warnings)


@pytest.mark.parametrize("name", ["ZOO.DLL", "lib/zoo.dll", "renamed.dll", "app.jar"])
def test_the_dll_is_found_beside_the_log(crash, read, tmp_path, name):
    (tmp_path / "lib").mkdir()
    if name.endswith(".jar"):
        with zipfile.ZipFile(tmp_path / name, "w") as jar:
            jar.write(crash.build / "zoo.dll", "native/zoo64.dll")
    else:
        shutil.copy(crash.build / "zoo.dll", tmp_path / name)
    assert [(frame.symbol, frame.module) for frame in native(read())] == [(name, "zoo.dll") for name in C_FRAMES]


def test_the_dll_is_found_in_a_jar_of_the_class_path(crash, read, tmp_path):
    (tmp_path / "root/deep/down/jars").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "root/deep/down/jars/app.jar", "w") as jar:
        jar.write(crash.build / "zoo.dll", "zoo.dll")
    path = r"java_class_path (initial): C:\none.jar;C:\Deep\Down\Jars\App.jar"
    text = re.sub(r"java_class_path.*", lambda _: path, crash.hs_err)
    assert [frame.symbol for frame in native(read(text, sysroot=tmp_path / "root"))] == C_FRAMES


@pytest.mark.parametrize("difference", ["code", "size", "export", "cut"])
def test_another_build_gives_a_warning_and_no_names(crash, read, tmp_path, difference):
    build = windows.build(replace(ZOO, cflags=("-O1", "-g"))) if difference == "code" else crash.build
    data, text = (build / "zoo.dll").read_bytes(), crash.hs_err
    (tmp_path / "zoo.dll").write_bytes(data[:1000] if difference == "cut" else data)
    if difference == "size":
        stripped(crash, tmp_path)
    if difference == "export":
        text = re.sub(r"(?m)^C  \[zoo.dll\S+", r"\g<0>  Java_Zoo_throughC+0x7", text)
    report = read(text)
    assert len(native(report)) == 1 and native(report)[0].file is None
    assert any(("ends before" if difference == "cut" else "different build") in text for text in report.warnings)


def test_a_stripped_dll_still_unwinds_and_names_its_export(crash, read, tmp_path):
    assert [frame.symbol for frame in native(read(stripped(crash, tmp_path)))] == [None, None, "Java_Zoo_inC"]


def test_a_logged_name_that_is_only_the_export_before_the_frame_is_dropped(crash, read, tmp_path):
    dll = crash.build / "zoo.dll"
    entry, text, exported = (
        native(api.explain(crash.log))[2].module_offset,
        stripped(crash, tmp_path),
        dlls.exports(dll),
    )
    listing = run(windows.mingw("objdump"), "--disassemble=__do_global_dtors", dll).stdout  # it follows the exports
    other = int(re.search(r"\tcall .*\n +(\w+):", listing)[1], 16) - dlls.opened(dll).image.base
    lines = (
        f"C  [zoo.dll+{offset:#x}]  {name}+{offset - exported[name]:#x}"
        for offset, name in ((other, "Java_Zoo_throughC"), (entry, "Java_Zoo_inC"))
    )
    text = with_list(text.replace("Top of Stack", "Lost"), re.search(r"C  \[zoo.*", text)[0], *lines)
    assert [frame.symbol for frame in native(read(text))] == [None, None, "Java_Zoo_inC"]
    (tmp_path / "zoo.dll").unlink()
    assert native(read(text))[1].symbol == "Java_Zoo_throughC"


def test_a_dll_that_did_not_fault_is_held_against_its_calls(crash, read, tmp_path):
    shutil.copy(crash.build / "zoo.dll", tmp_path)
    _, act, entry = (frame.module_offset for frame in native(read()))
    text = re.sub(r"pc=0x\w+", "pc=0x00007ffb10001234", crash.hs_err)
    for shift, names, warning in (0, C_FRAMES[1:], "used unverified"), (1, [None, None], "different build"):
        report = read(
            with_list(text, "C  [other.dll+0x1234]", f"C  [zoo.dll+{act + shift:#x}]", f"C  [zoo.dll+{entry:#x}]")
        )
        assert [frame.symbol for frame in native(report)] == [None, *names]
        assert any(warning in text and "zoo.dll" in text for text in report.warnings)


@pytest.mark.parametrize(("has_dll", "is_call"), [(True, True), (False, True), (False, False)])
def test_the_caller_of_a_bad_pointer_is_the_word_at_sp(crash, read, tmp_path, has_dll, is_call):
    """A return to a bad address leaves sp a word higher, and any pointer there."""
    if has_dll:
        shutil.copy(crash.build / "zoo.dll", tmp_path)
    text = with_list(re.sub(r"pc=0x\w+", f"pc={0:#018x}", crash.hs_err), f"C  {0:#018x}")
    if not is_call:
        text = re.sub(r"(Top of Stack: \(sp=\w+)8\)", r"\g<1>0)", text)
    callers = [(frame.symbol, frame.module, frame.guess) for frame in native(read(text))[1:]]
    expected = (
        [("zoo_act", "zoo.dll", True), ("Java_Zoo_inC", "zoo.dll", False)] if has_dll else [(None, "zoo.dll", True)]
    )
    assert callers == (expected if is_call else [])


@pytest.mark.parametrize("has_dll", [True, False])
def test_the_heading_of_a_null_call_may_name_its_caller(crash, read, tmp_path, has_dll):
    if has_dll:
        shutil.copy(crash.build / "zoo.dll", tmp_path)
    caller = native(api.explain(crash.log))[1].module_offset
    text = with_list(re.sub(r"pc=0x\w+", f"pc={0:#018x}", crash.hs_err))
    frames = native(read(re.sub(r"# C  \[zoo.*", f"# C  [zoo.dll+{caller:#x}]", text)))
    assert [frame.module_offset for frame in frames[:2]] == [None, caller] and len(frames) == 2 + has_dll


def test_a_fault_in_compiled_code_is_taken_from_the_heading(crash, read):
    line = re.search(r"^J .* Zoo.warmThen.* @ (0x\w+) .*", crash.hs_err, re.MULTILINE)
    text = re.sub(r"# C  \[zoo.*", lambda _: f"# {line[0]}", re.sub(r"pc=0x\w+", f"pc={line[1]}", crash.hs_err))
    text = re.sub(r"Java frames.*\n(.+\n)+", "", with_list(text, f"C  {line[1]}"))
    assert [frame.name for frame in read(text).crashed_thread.frames] == ["Zoo.warmThen"]


def test_a_frame_of_the_jvm_is_in_the_jvm_whatever_dll_is_printed(crash, read):
    text = with_list(crash.hs_err, "V  [verify.dll+0x1377]", "C  [verify.dll+0x2000]")
    assert [frame.module for frame in native(read(text))] == ["jvm.dll", "verify.dll"]
