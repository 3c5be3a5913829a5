"""Real servers have no finding while they are idle or under load, and the right one once they are broken."""

import re
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from dbgplugin.commands.sources import live
from dbgplugin.diagnose.diagnosis import diagnosed
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.survey.live import LiveJvm
from tests.hangs.test_live import EFFORT, JARS
from tests.support import clients
from tests.support.cli import jstack_walk
from tests.support.hangs import explained
from tests.support.live import started
from tests.support.outages import settled, top
from tests.support.programs import Program, java_command

pytestmark = pytest.mark.wide
CLASS_PATH = [f"/usr/share/java/{name}.jar" for name in (*JARS, "zookeeper", "HikariCP", "slf4j-api", "slf4j-nop")]
READINGS = 100 * EFFORT
CLIENTS = 32
# The kinds of a broken server's findings, and what the top must say.
ANSWERS = {
    "tomcat": (["saturated-pool"], r"All 12 threads .* 20 tasks queued.* Hosted\.findOrders"),
    "jetty": (
        ["saturated-pool"],
        r"All 2[234] threads .* \d+ tasks queued.* socket to 127\.0\.0\.1:\d+ in Hosted\.askBilling",
    ),
    "netty": (["saturated-pool"], r"4 of Netty's 5 event loops .* socket to 127\.0\.0\.1:\d+ in Hosted\.askBilling"),
    "zookeeper": ([], r"Waiting: 1 thread waits in FileOutputStream\S+ from FileTxnLog\.append .* in both readings"),
}


@contextmanager
def hosted(server, folder):
    assert all(Path(jar).exists() for jar in CLASS_PATH), "scripts/test installs them"
    specimen = Program(("Hosted.java",), (server,), javac_options=("-cp", ":".join(CLASS_PATH)))
    command = java_command(specimen, 25, ("-XX:+BackgroundCompilation",))
    command[-3] = ":".join([command[-3], *CLASS_PATH])
    with started(command, folder) as jvm:
        yield jvm


def load_on(jvm, server):
    port, folder = re.search(r"READY (\d+)", jvm.log.read_text())[1], jvm.folder / "clients"
    folder.mkdir(exist_ok=True)
    protocol = "zookeeper" if server == "zookeeper" else "http"
    return started([sys.executable, "-I", clients.__file__, protocol, port, str(CLIENTS)], folder)


def explanations(pid):
    """What `explain --pid` finds in each two readings, without the cost of starting it."""
    with LiveJvm(pid, FileSearch()) as jvm:
        return [diagnosed(live._read_twice(jvm, WalkOptions(thorough=True)).survey) for _ in range(READINGS // 2)]


def full_pools(report):
    return [(pool["size"], pool["queued"]) for pool in report.get("pools", ()) if pool["busy"] == pool["size"] > 1]


def findings_in(reports):
    return [f"{finding.text} [{finding.kind}]" for report in reports for finding in report.findings]


@pytest.mark.parametrize("server", ANSWERS)
def test_an_idle_server_has_no_finding(server, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "SECONDS_BETWEEN_READINGS", 0)  # a wait is then all the likelier to be in both
    with hosted(server, tmp_path) as jvm:
        reports = explanations(jvm.pid)
        assert top("--pid", jvm.pid).startswith("No hang:")
    assert findings_in(reports) == []


@pytest.mark.parametrize("server", ANSWERS)
def test_nor_has_one_under_load(server, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "SECONDS_BETWEEN_READINGS", 0.2)
    with hosted(server, tmp_path) as jvm, load_on(jvm, server) as load:
        load.wait_for("SERVED")
        before = load.log.read_text()
        reports = explanations(jvm.pid)
        after = load.log.read_text()
    assert findings_in(reports) == []
    assert after.count("SERVED") > before.count("SERVED") and "Traceback" not in after


@pytest.mark.parametrize("server", ANSWERS)
def test_a_broken_one_has_its_answer_at_the_top(server, tmp_path):
    kinds, words = ANSWERS[server]

    def is_stuck(report):
        waits = [place for place in report["places"] if place["kind"] == "waiting" and place["lasted"]]
        return waits and [finding["kind"] for finding in report["findings"]] == kinds

    with hosted(server, tmp_path) as jvm:
        with load_on(jvm, server) as load:
            load.wait_for("SERVED")
        jvm.ask("break", "BROKEN")
        with load_on(jvm, server):
            report = settled(jvm, is_stuck)
            said = top("--pid", jvm.pid)
            jstack_walk("slim", "--pid", jvm.pid, "-o", tmp_path / "slim")
    print(said)
    assert re.search(words, said), said
    slim = explained(tmp_path / "slim")
    assert slim["places"][0]["text"] == report["places"][0]["text"]
    assert full_pools(slim) == full_pools(report)
