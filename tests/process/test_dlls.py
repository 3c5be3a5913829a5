"""Finding a DLL and its PDB, refusing other builds, and bearing damage."""

import random
import re
import shutil
import struct
import zipfile
from contextlib import suppress

import pytest

from dbgplugin.formats.pe import pdb
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.errors import TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import OsThread
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.class_path import class_path
from dbgplugin.process.process import Process
from dbgplugin.process.windows_paths import without_drive
from tests.support import dlls, windows
from tests.support.dlls import BASE
from tests.support.tools import program, run

RECORDED = r"C:\Program Files\App\BIN\Frames.DLL"


def put(source, folder, name):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, folder / name)
    return folder / name


def look_up(path, folder, option="core_folder", **options):
    """The name and line in an exported function, for a dump of `path` that is read with the files in a folder."""
    search = FileSearch(**{option: (str(folder),) if option == "lib_paths" else str(folder)})
    process, _ = dlls.loaded(path, RECORDED, search=search, **options)
    site = NativeUnwinder(process).site(dlls.stopped_at(dlls.exports(path)["every_frame"] + 1))
    return site.symbol, site.file, process.warnings


def pdb_identity(path):
    text = run(program("llvm-pdbutil"), "dump", "--summary", path).stdout
    return re.search(r"GUID: \{(.*)\}", text)[1], re.search(r"Age: (\d+)", text)[1]


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ("core_folder", "frames.dll"),
        ("core_folder", "copy of app/bin/frames.dll"),
        ("core_folder", "renamed.dll"),
        ("lib_paths", "app/Bin/FRAMES.dll"),
        ("sysroot", "program files/app/bin/frames.dll"),
    ],
)
def test_a_dll_is_found_in_any_case(tmp_path, option, name):
    path = dlls.by_mingw("-O2")
    put(path, tmp_path, name)
    assert look_up(path, tmp_path, option) == ("every_frame", "frames.c", [])


def test_a_dll_is_found_in_a_jar_among_others(tmp_path):
    path = dlls.by_mingw("-O2")
    with zipfile.ZipFile(tmp_path / "app.jar", "w") as jar:
        jar.writestr("win32-x86/frames.dll", b"MZ" + bytes(100))
        jar.write(dlls.by_mingw("-O0"), "old/frames.dll")
        jar.write(path, "win32-x86-64/native.dll")
    assert look_up(path, tmp_path) == ("every_frame", "frames.c", [])


def test_a_dll_is_found_in_a_jar_that_the_command_line_names(tmp_path):
    path = dlls.by_mingw("-O2")
    (tmp_path / "srv/my app/lib").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "srv/my app/lib/app.jar", "w") as jar:
        jar.write(path, "native.dll")
    memory = bytearray(0x1000)  # a TEB, its PEB and their parameters, in place of the DLL's headers
    struct.pack_into("<Q", memory, 0x60, BASE + 0x100)
    struct.pack_into("<Q", memory, 0x120, BASE + 0x200)
    for at, start, text in (0x238, 0x400, "D:\\srv\\"), (0x270, 0x600, r'java -cp a.jar;"my app\lib\*" Main'):
        struct.pack_into("<H6xQ", memory, at, 2 * len(text), BASE + start)
        memory[start : start + 2 * len(text)] = text.encode("utf-16-le")
    target = dlls.Loaded(path, RECORDED, bytes(memory))
    target.threads = lambda: [OsThread(1, teb=BASE)]
    assert Process(target, FileSearch(sysroot=str(tmp_path))).modules.at(BASE).file.path.endswith("app.jar!/native.dll")


@pytest.mark.wide
def test_the_class_path_of_a_real_dump():
    crash = windows.crash(minidump="full")
    with open_core(str(crash.path), progress=False) as dump:
        assert class_path(dump) == [windows.windows_path(crash.build)]


def test_a_symbol_store_has_both_files(tmp_path):
    path = dlls.by_clang("-O2")
    image, (guid, age) = dlls.opened(path).image, pdb_identity(path.with_suffix(".pdb"))
    put(path, tmp_path, f"frames.dll/{image.timestamp:08X}{image.size:x}/frames.dll")
    put(path.with_suffix(".pdb"), tmp_path, f"frames.pdb/{guid.replace('-', '')}{age}/frames.pdb")
    assert look_up(path, tmp_path, "lib_paths") == ("every_frame", "frames.c", [])


@pytest.mark.parametrize("path", [r"\\server\share\a.dll", r"\\?\UNC\server\share\a.dll", "//server/share/a.dll"])
def test_a_shares_path_becomes_a_local_one(path):
    assert re.fullmatch(r"/?(UNC)?/?server/share/a\.dll", without_drive(path))


@pytest.mark.parametrize(
    "recorded", [{"timestamp": 1}, {"checksum": 1}, {"size": 1 << 20}, {"codeview": b"RSDS" + bytes(21)}]
)
def test_a_file_that_differs_from_the_record_in_anything_names_nothing(tmp_path, recorded):
    path = dlls.by_mingw("-O2")
    copy = put(path, tmp_path, "frames.dll")
    symbol, file, (warning,) = look_up(path, tmp_path, **recorded)
    assert (symbol, file) == (None, None) and f"{copy} is a different build" in warning and "--lib-path" in warning


def test_a_wrong_file_costs_nothing_that_the_dump_holds(tmp_path):
    path = dlls.by_mingw("-O2")
    put(dlls.by_mingw("-O0"), tmp_path, "frames.dll")
    symbol, file, (warning,) = look_up(path, tmp_path, memory=dlls.as_loaded(path))
    assert (symbol, file) == ("every_frame", None) and "is a different build" in warning


def test_builds_with_no_timestamp_or_checksum_are_told_apart_by_their_code(tmp_path):
    data = bytearray(dlls.by_mingw("-O2").read_bytes())
    header = data.index(b"PE\0\0")
    data[header + 8 : header + 12] = data[header + 88 : header + 92] = bytes(4)
    (tmp_path / "build").mkdir()
    (path := tmp_path / "build/other.bin").write_bytes(data)
    (tmp_path / "frames.dll").write_bytes(data)
    assert look_up(path, tmp_path, memory=dlls.as_loaded(path)) == ("every_frame", "frames.c", [])
    assert "used unverified" in look_up(path, tmp_path)[2][0]
    data[dlls.opened(path).image.sections[0].offset + 5] ^= 1
    (tmp_path / "frames.dll").write_bytes(data)
    assert "different build" in look_up(path, tmp_path, memory=dlls.as_loaded(path))[2][0]


def test_a_missing_dll_is_asked_for_by_its_marks(tmp_path):
    path = dlls.by_mingw("-O2")
    symbol, _, (warning,) = look_up(path, tmp_path)
    assert symbol is None and RECORDED in warning and f"timestamp {dlls.opened(path).image.timestamp:#x}" in warning


def test_a_missing_pdb_is_asked_for_by_name_guid_and_age(tmp_path):
    path = dlls.by_clang("-O2")
    put(path, tmp_path, "frames.dll")
    symbol, file, (warning,) = look_up(path, tmp_path)
    assert (symbol, file) == ("every_frame", None)
    assert (
        "frames.pdb (GUID {}, age {}), which was not found".format(*pdb_identity(path.with_suffix(".pdb"))) in warning
    )
    put(path.with_suffix(".pdb"), tmp_path, "FRAMES.PDB")
    assert look_up(path, tmp_path) == ("every_frame", "frames.c", [])


def test_a_pdb_names_frames_without_its_dll(tmp_path):
    path = dlls.by_clang("-O2")
    data = path.read_bytes()
    put(path.with_suffix(".pdb"), tmp_path, "frames.pdb")
    assert look_up(path, tmp_path, codeview=data[data.index(b"RSDS") :][:100])[:2] == ("every_frame", "frames.c")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("other", "is of a different build"),
        ("cut", "is cut short or damaged"),
        ("text", "is no PDB"),
        ("no library", "pip install symbolic"),
    ],
)
def test_a_pdb_that_cannot_be_used_says_why_and_leaves_the_exports(tmp_path, monkeypatch, fault, cause):
    path = dlls.by_clang("-O2")
    put(path, tmp_path, "frames.dll")
    data = dlls.by_clang("-O0" if fault == "other" else "-O2").with_suffix(".pdb").read_bytes()
    (tmp_path / "frames.pdb").write_bytes({"cut": data[: len(data) // 2], "text": b"<html>"}.get(fault, data))
    if fault == "no library":
        python, _ = pdb.installing_python()
        monkeypatch.setattr(pdb, "installing_python", lambda: (python, str(tmp_path)))
    symbol, file, (warning,) = look_up(path, tmp_path)
    assert (symbol, file) == ("every_frame", None) and cause in warning and "GUID" in warning


def test_the_death_of_the_pdbs_reader_is_reported_and_leaves_the_exports():
    path = dlls.by_clang("-O2")
    process, module = dlls.loaded(path)
    for child in module._pdb._children.values():
        child.kill()
        child.wait()
    assert module.symbol_at(BASE + dlls.exports(path)["every_frame"] + 1).name == "every_frame"
    assert "frames.pdb has died" in process.warnings[0]


def test_a_cut_dll_keeps_what_lies_before_the_cut(tmp_path):
    path = dlls.by_mingw("-O2")
    (tmp_path / "frames.dll").write_bytes(path.read_bytes()[: dlls.opened(path).image.symbols.start - 100])
    symbol, file, warnings = look_up(path, tmp_path)
    assert (symbol, file) == ("every_frame", None) and all("ends before offset" in text for text in warnings)
    assert warnings
    (tmp_path / "frames.dll").write_bytes(path.read_bytes()[:200])
    assert "frames.dll cannot be used" in look_up(path, tmp_path)[2][0]


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_damage_anywhere_raises_nothing_but_its_cause(tmp_path, is_in_memory):
    path, chance, named = dlls.by_mingw("-O2"), random.Random(1), 0
    image, offsets = dlls.opened(path).image, dlls.instructions(path)[:800]
    whole = dlls.as_loaded(path) if is_in_memory else path.read_bytes()
    starts = [0, image.symbols.start, *(one.start if is_in_memory else one.offset for one in image.sections[:10])]
    for _ in range(150):
        data, start = bytearray(whole), chance.choice(starts)
        for _ in range(chance.choice([1, 8, 40])):
            data[(start + chance.randrange(600)) % len(data)] = chance.choice([0, 0xFF, chance.randrange(256)])
        if not is_in_memory:
            (tmp_path / "frames.dll").write_bytes(data[: chance.choice([len(data), chance.randrange(len(data))])])
        memory = bytes(data) if is_in_memory else b""
        process, module = dlls.loaded(path, RECORDED, memory=memory, search=FileSearch(core_folder=str(tmp_path)))
        unwinder = NativeUnwinder(process)
        for offset in chance.sample(offsets, 6):
            named += unwinder.site(dlls.stopped_at(offset)).symbol is not None
            with suppress(TargetError):
                unwinder.step(dlls.stopped_at(offset))
        with suppress(TargetError):
            module.address_of("every_frame"), module.local_address_of("sink"), module.symbol_at(BASE + 0x4000)
    assert named > 50
