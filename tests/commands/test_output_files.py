"""An output destroys no evidence, and is no more readable than what it came from."""

import filecmp
import gzip
import os
import re
import shutil
import stat
import struct

import pytest

from dbgplugin.commands.new_file import SLIM_CORE, TRIAGE_PAGE, new_file
from dbgplugin.commands.permissions import Permissions
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.errors import InputError
from tests.support.cache import CHECKOUT
from tests.support.cli import jstack_walk
from tests.support.cores import core
from tests.support.tools import run

PAGE = (CHECKOUT / "dbgplugin/render/html/page.html").read_bytes()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "core.slim"
    jstack_walk("slim", core(17).path, "-o", path)
    return path


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def write(path, kind=TRIAGE_PAGE, inputs=(), force=False):
    with new_file(str(path), kind, list(map(str, inputs)), force) as output:
        output.file.write(b"new")
    return stat.S_IMODE(path.stat().st_mode)


def made(path, mode):
    path.touch()
    path.chmod(mode)
    return path


def test_only_an_empty_file_or_one_of_the_same_kind_is_replaced_without_force(small, tmp_path):
    with core(17).path.open("rb") as whole:
        full = whole.read(1 << 20)
    own = {SLIM_CORE: small.read_bytes(), TRIAGE_PAGE: PAGE}
    log, library = (core(17).folder / "hs_err.log").read_bytes(), core(17).executable.read_bytes()
    others = [full, log, library, gzip.compress(PAGE), b"JAVA PROFILE 1.0.2\0", b'{"schema": 1}', b"<!doctype html>"]
    path = tmp_path / "output"
    for kind, earlier in own.items():
        for content in [b"", *own.values(), *others]:
            path.write_bytes(content)
            if content not in (b"", earlier):
                with pytest.raises(InputError, match=f"is not {kind.name}"):
                    write(path, kind)
                assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]
                write(path, kind, force=True)
            else:
                write(path, kind)
            assert path.read_bytes() == b"new"


def test_a_file_that_comes_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError), new_file(str(tmp_path / "output"), SLIM_CORE):
        (tmp_path / "output").write_text("a log")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a log"]


@pytest.mark.parametrize("way", ["name", "link", "symlink", "folder", "standard input"])
def test_force_never_replaces_the_core(small, tmp_path, way):
    source = output = shutil.copy(small, tmp_path / "source")
    if "link" in way:
        getattr(os, way)(source, output := tmp_path / "alias")
    named = {"folder": tmp_path, "standard input": "-"}.get(way, source)
    with source.open("rb") as stream:
        assert "is an input" in jstack_walk("slim", named, "-o", output, "--force", status=2, stdin=stream).stderr
    assert source.read_bytes() == small.read_bytes()


@pytest.mark.parametrize("command", ["slim", "triage"])
def test_force_never_replaces_a_library_that_was_read(small, tmp_path, command):
    with open_core(small) as opened:
        original = next(m.path for m in opened.mappings() if m.path and m.path.endswith("libzoo.so"))
    library = shutil.copy(original, tmp_path / "libzoo.so")
    rest = ["-o"] if command == "slim" else [small, "--jobs", 2, "--html"]
    done = jstack_walk(command, "--lib-path", tmp_path, "--force", core(17).path, *rest, library, status=2)
    assert "is an input" in done.stderr
    assert filecmp.cmp(library, original, shallow=False)


def test_force_never_replaces_the_program(small, tmp_path):
    program = shutil.copy(core(17).executable, tmp_path)
    assert "is an input" in jstack_walk("slim", small, "--exe", program, "--force", "-o", program, status=2).stderr


def test_in_a_folder_the_log_is_an_input_but_a_page_or_a_note_is_not(small, tmp_path):
    os.chmod(shutil.copy(small, tmp_path), 0o600)
    log, page = shutil.copy(core(17).folder / "hs_err.log", tmp_path), tmp_path / "page.html"
    assert "is an input" in jstack_walk("triage", tmp_path, "--html", log, "--force", status=2).stderr
    assert "is an input" in jstack_walk("slim", tmp_path, "-o", log, "--force", status=2).stderr
    page.write_text("a note")
    for force in (["--force"], []):
        jstack_walk("triage", tmp_path, "--jobs", 1, "--html", page, *force)
    assert "Zoo.inner" in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("modes", "expected"), [([0o640], 0o640), ([0o644, 0o600], 0o600), ([0o777], 0o644), ([0o644], 0o644), ([], 0o600)]
)
def test_it_has_the_rights_that_all_inputs_share(tmp_path, modes, expected):
    assert write(tmp_path / "output", inputs=[made(tmp_path / f"{mode:o}", mode) for mode in modes]) == expected


def test_it_is_no_more_readable_than_the_file_that_it_replaces(tmp_path):
    assert write(made(tmp_path / "output", 0o600), inputs=[made(tmp_path / "input", 0o644)]) == 0o600


@pytest.mark.parametrize(("mode", "expected"), [(0o640, 0o600), (0o604, 0o600), (0o644, 0o644)])
def test_the_rights_of_one_group_do_not_pass_to_another(tmp_path, mode, expected):
    with new_file(str(tmp_path / "output"), SLIM_CORE) as output:
        output.sources += [Permissions(mode, os.getuid(), group) for group in (4242, 4243)]
    assert stat.S_IMODE((tmp_path / "output").stat().st_mode) == expected


def test_access_lists_let_nobody_new_in(tmp_path):
    owner, user, group, mask, others = 1, 2, 4, 16, 32
    entries = (owner, 6, -1), (user, 4, os.getuid()), (group, 0, -1), (mask, 4, -1), (others, 0, -1)
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    plain, listed = made(tmp_path / "plain", 0o640), made(tmp_path / "listed", 0o600)
    os.setxattr(listed, "system.posix_acl_access", access_list)
    assert write(tmp_path / "first", inputs=[listed]) == 0o600
    os.setxattr(tmp_path, "system.posix_acl_default", access_list)
    assert write(tmp_path / "second", inputs=[plain]) == 0o640
    assert "system.posix_acl_access" not in os.listxattr(tmp_path / "second")


def test_each_recipe_in_the_docs_gives_a_crash_its_own_file_even_with_the_same_pid(tmp_path):
    docs = "".join(path.read_text() for path in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")])
    recipes = re.findall("-XX:OnError='(.*)'", docs)
    for recipe in recipes * 2:
        command = re.sub(r"^jstack-walk .*? (-o|>) ", "echo >", recipe).replace("%p", "1")
        run("sh", "-c", command, cwd=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2 * len(recipes) > 0
