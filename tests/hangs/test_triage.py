"""Hangs in triage, and on its page."""

import json

import pytest

import dbgplugin
from tests.render.test_page import browser, show  # noqa: F401 - fixtures
from tests.support.cli import jstack_walk
from tests.support.hangs import HANGS, explained, hang, passing_core

SIGNATURES = {
    "mixed": "deadlock on monitor in Hangs.lambda$main < Hangs.lambda$start, mutex in Hangs.lock < Hangs.lambda$main",
    "pool": "contention behind Hangs.readForever < Hangs.lambda$main",
    "critical": "jni-critical in Hangs.pinForever < Hangs.lambda$main",
    "safepoint": "safepoint-stall in Hangs.checksum < Hangs.lambda$main",
}


def test_each_hang_is_a_group_with_its_finding_and_its_culprits_stack():
    groups = {group.signature: group for group in dbgplugin.triage(hang(way).path for way in SIGNATURES).groups}
    assert groups.keys() == set(SIGNATURES.values())
    pool = groups[SIGNATURES["pool"]]
    assert (pool.finding.kind, pool.evidence) == ("contention", pool.finding.text)
    assert "Java_Hangs_readForever" in [frame.name for frame in pool.stack]


@pytest.mark.wide
def test_one_hang_on_three_jdks_is_one_group_on_the_page(show, tmp_path):  # noqa: F811
    reports = tmp_path / "reports"
    reports.mkdir()
    for way in SIGNATURES:
        for version in (8, 17, 25):
            with passing_core(version, HANGS.with_arguments(way)) as path:
                (reports / f"{way}-{version}.json").write_text(json.dumps(explained(path)))
    groups = json.loads(jstack_walk("triage", reports, "--json").stdout)["groups"]
    assert {group["signature"]: len(group["jdks"]) for group in groups} == dict.fromkeys(SIGNATURES.values(), 3)
    page = show(reports)
    page.locator("#search").fill("hang-owner")
    shown = page.locator("#groups").inner_text()
    assert "contention" in shown and "200 threads wait for" in shown and "deadlock" not in shown
