"""Which reports are of one process."""

import pytest

import dbgplugin
from tests.support.reports import crash_report, native, save


@pytest.mark.portable
@pytest.mark.parametrize("frame", [0, 5, -7])
def test_copies_are_one_crash_even_if_the_faulting_frame_is_not_in_them(tmp_path, frame):
    report = {**crash_report(native("parse"), frame=frame), "pid": 7, "source": "core"}
    paths = save(tmp_path, report, report)
    triage = dbgplugin.triage(paths)
    assert ([(len(group.cores), len(group.copies)) for group in triage.groups], triage.failed) == ([(1, 1)], ())
    assert dbgplugin.explain(*paths).crash.cause.kind == "null-pointer"
