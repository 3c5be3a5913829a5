"""What was written against a release still works, and what was stored with it still opens whole."""

import json
import shutil
import sys

import pytest

import dbgplugin
from dbgplugin.render.json import json_report
from tests.support.cache import CHECKOUT
from tests.support.cli import core_report, jstack_walk
from tests.support.cores import core
from tests.support.debuggers import COMMANDS, in_debugger
from tests.support.matrix import wide
from tests.support.programs import MODERN, ZOO
from tests.support.release import FIRST_RELEASE, RELEASES, python_with, release_folder, released
from tests.support.tools import run

BOTH = pytest.mark.parametrize("commit", RELEASES)
EVERYTHING = ("--locals", "--virtual")
SAMPLES = pytest.mark.parametrize(
    ("version", "end", "program"),
    [(8, "jni", ZOO), (25, "abort", MODERN), *wide((11, "jni", ZOO), (17, "unsafe", ZOO), (21, "jni", ZOO))],
)


def lost(old, new, path=""):
    """Where `new` lacks something that `old` has. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in lost(old[key], new.get(key, ...), f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for at, pair in enumerate(zip(old, new)) for place in lost(*pair, f"{path}/{at}")]
    return [] if old == new else [f"{path}: {old!r:.80} is now {new!r:.80}"]


def as_corrected(report):
    """Without what later releases correct: the lines of inlined C functions, and guesses and advice on Unsafe."""
    for frame in (frame for thread in report["threads"] for frame in thread["frames"] if frame["kind"] == "native"):
        frame.pop("file", None)
        frame.pop("line", None)
    if (report["crash"] or {}).pop("unsafe_call", None):
        report["crash"].get("cause", {}).pop("next_step", None)
    return report


def test_the_judge_sees_a_loss():
    assert lost({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}], "d": 3}) == []
    assert len(lost({"a": [{"b": None}], "c": [1], "d": 1}, {"a": [{}], "c": [], "d": 2})) == 3


@BOTH
def test_every_command_option_function_and_field_is_still_there(commit):
    script = f"import runpy; runpy.run_path({str(CHECKOUT / 'tests/support/surface.py')!r})"
    old, new = (json.loads(python_with(folder, "-c", script)) for folder in (release_folder(commit), CHECKOUT))
    assert "--sysroot" in old["shell"]["core"]["core"] and "java_module" not in old["python"]["Frame"]
    assert lost(old, new) == []


@BOTH
@SAMPLES
def test_a_report_has_all_that_it_had_and_a_saved_one_opens_whole(tmp_path, version, end, program, commit):
    path = core(version, end, program=program).path
    (tmp_path / "saved").write_text(saved := released("core", path, "--json", *EVERYTHING, commit=commit))
    assert lost(as_corrected(json.loads(saved)), core_report(path, *EVERYTHING)) == []
    opened = json.loads("".join(json_report.render(dbgplugin.read_report(tmp_path / "saved"))))
    assert lost(json.loads(saved), opened) == []


@BOTH
@SAMPLES
def test_a_slim_core_of_the_release_opens_whole(tmp_path, version, end, program, commit):
    released("slim", core(version, end, program=program).path, "-o", tmp_path / "slim", *EVERYTHING, commit=commit)
    old = json.loads(released("core", tmp_path / "slim", "--json", *EVERYTHING, commit=commit))
    new = json.loads(
        run(sys.executable, "-m", "tests.support.no_files", "core", tmp_path / "slim", "--json", *EVERYTHING).stdout
    )
    # It may say that the core lacks something which the release never read.
    assert set(old.pop("warnings")) <= set(new["warnings"])
    assert lost(as_corrected(old), new) == []


@BOTH
def test_triages_json_has_the_keys_that_it_had(tmp_path, commit):
    words = "triage", core(21).path, core(8, "gcore").path, tmp_path / "absent", "--json", "--jobs", 1

    def by_core(text):
        triage = json.loads(text)
        return {**triage, "groups": {group["representative"]: group for group in triage["groups"]}}

    old, new = by_core(released(*words, commit=commit)), by_core(jstack_walk(*words).stdout)
    for path, group in old["groups"].items():
        for key in ("signature", "evidence"):  # these may improve, as the manual has always said
            assert type(group.pop(key)) is type(new["groups"][path][key])
        as_corrected({"threads": [{"frames": group["stack"]}], "crash": None})
        if group["crash"] is None and commit == FIRST_RELEASE:  # a hang had no stack, and has its culprit's
            assert group.pop("stack") == [] and new["groups"][path]["stack"]
    assert lost(old, new) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_line_in_a_users_init_file_still_loads_the_plugin(tmp_path, name):
    """As if the release had been installed in this folder, and then upgraded."""
    line = released("init", name).strip().replace(str(release_folder()), str(tmp_path))
    shutil.copytree(CHECKOUT / "dbgplugin", tmp_path / "dbgplugin")
    assert str(tmp_path) in line
    (walk,) = in_debugger(name, "WALK", core=core(21), load=("-iex", line) if name == "gdb" else line)
    assert "Zoo.inner" in walk
