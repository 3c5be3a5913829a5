"""A library that was unpacked from a jar and deleted is found in the jar."""

import io
import os
import platform
import random
import shutil
import zipfile

import pytest

import dbgplugin
from dbgplugin.arch import by_name
from dbgplugin.process.jars import Unpacker, jars_among
from tests.support.cli import jstack_walk
from tests.support.cores import write_core
from tests.support.deaths import DEATHS, FLAGS, LEAN, blamed
from tests.support.decoys import DECOYS
from tests.support.programs import build, java_command


def jar(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """Gives a folder in which `app` has the jars and `crash` the core and the log."""
    top = tmp_path_factory.mktemp("jars")
    app, crash, unpacked = top / "app", top / "crash", top / "deaths123456789.so"
    app.mkdir()
    crash.mkdir()
    *command, classes, main, library = java_command(DEATHS, 25, (*FLAGS, *LEAN))
    shutil.copy(library, unpacked)
    other = (build(DECOYS, 25) / "libguest.so").read_bytes()
    (app / "a.jar").write_bytes(jar({"linux/libdeaths.so": other, "notes.so": "no library"}))
    (app / "b.jar").write_bytes(jar({"lib/inner.jar": jar({"linux/libdeaths.so": unpacked.read_bytes()})}))
    (top / "other").mkdir()
    shutil.copy(app / "a.jar", top / "other")
    write_core([*command, f"{classes}:{app}/*", main, str(unpacked)], crash, "null", thread_dump=False)
    unpacked.unlink()
    yield top
    shutil.rmtree(top)


@pytest.mark.parametrize("name", ["core", "hs_err.log"])
def test_the_class_path_and_lib_path_are_searched(crashed, name):
    def source(**options):
        return blamed(dbgplugin.explain(crashed / "crash" / name, **options)).file

    assert source() == "deaths.cpp"
    moved = (crashed / "app").rename(crashed / "moved")
    try:
        assert source(lib_paths=[crashed / "other"]) != "deaths.cpp"  # its jar has another library of that name
        assert source(lib_paths=[moved]) == "deaths.cpp"
    finally:
        moved.rename(crashed / "app")


@pytest.mark.portable
def test_a_manifest_lists_jars(tmp_path):
    (tmp_path / "app.jar").write_bytes(jar({"META-INF/MANIFEST.MF": "Class-Path: gone.jar my%20l\r\n ib.jar\r\n"}))
    (tmp_path / "my lib.jar").write_bytes(jar({}))
    assert list(map(os.path.basename, jars_among([str(tmp_path / "app.jar")]))) == ["app.jar", "my lib.jar"]


def test_a_damaged_jar_costs_only_its_libraries(tmp_path):
    library, chance = (build(DECOYS, 25) / "libguest.so").read_bytes(), random.Random(1)
    whole = jar({"libguest.so": library, "inner.jar": jar({"libguest.so": library})})
    counts = set()
    for _ in range(200):
        data = bytearray(whole)
        data[chance.choice([chance.randrange(len(data)), -chance.randrange(1, 140)])] = chance.randrange(256)
        (tmp_path / "a.jar").write_bytes(data)
        counts.add(len(list(Unpacker(by_name(platform.machine())).libraries_in(str(tmp_path / "a.jar")))))
    assert counts == {0, 1, 2}


def test_a_slim_core_keeps_the_names_and_not_the_class_path(crashed, tmp_path):
    jstack_walk("slim", crashed / "crash/core", "-o", tmp_path / "slim")
    assert blamed(dbgplugin.explain(tmp_path / "slim")).file == "deaths.cpp"
    assert os.fsencode(crashed / "app") not in (tmp_path / "slim").read_bytes()
