"""A report is the same as records, as JSON, and as records again."""

import json
import random
from dataclasses import replace

import pytest

import dbgplugin
from dbgplugin.model.kinds import Source
from dbgplugin.model.report import Report
from dbgplugin.model.schema import Form, columns
from dbgplugin.render.json import json_report
from tests.support.cli import jstack_walk
from tests.support.cores import core
from tests.support.programs import MODERN
from tests.support.reports import crash_report, java, save


def as_text(report):
    return "".join(json_report.render(report))


def invented(record, chance):
    """Made from the definition, so that a new field is covered as soon as it is added."""

    def value(shape):
        if shape.nullable and chance.random() < 0.2:
            return None
        if shape.form is Form.RECORD:
            return invented(shape.of, chance)
        if shape.form is Form.LIST:
            return tuple(value(shape.of) for _ in range(chance.randrange(3)))
        if shape.form is Form.MAPPING:
            return {key: value(shape.of) for key in chance.sample(["pc", "via", "kind"], chance.randrange(4))}
        if shape.form is Form.WORD:
            return chance.choice([*shape.of, shape.of("of a later release")])
        if shape.form is Form.ADDRESS:
            return chance.choice([0, chance.getrandbits(64)])
        samples = {str: ["", "0x10", "größe"], int: [0, 1, -5], bool: [False, True], float: [0.0, 1.5]}
        return chance.choice(samples[chance.choice(shape.of)])

    return record(**{column.name: value(column.shape) for column in columns(record)})


@pytest.mark.portable
def test_any_report_survives(tmp_path):
    chance = random.Random(10)
    for _ in range(200):
        report = replace(invented(Report, chance), source=Source.CORE)
        (tmp_path / "report").write_text(as_text(report))
        again = dbgplugin.read_report(tmp_path / "report")
        assert again == report
        assert as_text(again) == as_text(report)


@pytest.mark.parametrize("sample", [lambda: core(21, "unsafe"), lambda: core(25, "abort", program=MODERN)])
def test_the_records_hold_every_key_of_a_real_report(tmp_path, sample):
    path = sample().path
    printed = jstack_walk("core", path, "--json", "--locals", "--virtual").stdout
    (tmp_path / "report").write_text(printed)
    assert as_text(dbgplugin.read_report(tmp_path / "report")) == printed
    walked = dbgplugin.walk_core(path, locals=True, virtual=True)
    assert as_text(walked) == printed
    assert walked.jvm.flags and any(thread.daemon for thread in walked.threads)


@pytest.mark.portable
def test_locals_may_have_the_names_of_a_frames_keys(tmp_path):
    values = [{"pc": "0x10", "via": "road", "n": number} for number in (1, True, 1.0)]
    (path,) = save(tmp_path, crash_report(*({**java("App.main"), "locals": one} for one in values)))
    frames = dbgplugin.read_report(path).threads[0].frames
    assert json.dumps([frame.locals for frame in frames]) == json.dumps(values)


@pytest.mark.portable
def test_keys_of_a_later_release_pass(tmp_path):
    later = {"later": {"pc": "0x1", "via": 5}}
    plain, extended = crash_report(java("App.main")), crash_report({**java("App.main"), **later}, **later)
    first, second = save(tmp_path, plain, {**extended, **later})
    assert dbgplugin.read_report(first) == dbgplugin.read_report(second)
