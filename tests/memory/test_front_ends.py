"""`memory` in the debuggers, and its page in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import page_at
from tests.support.cli import jstack_walk
from tests.support.debuggers import in_debugger, in_gdb, report_in
from tests.support.leaks import HOARDS, LEAKS, leak, memory_of, out_of_memory
from tests.support.live import live_jvm
from tests.support.matrix import wide
from tests.support.tools import gdb_with_python39

G1 = ["-XX:+UseG1GC"]


@pytest.mark.parametrize("name", wide("gdb", "lldb"))
def test_a_debugger_gives_what_the_shell_does_of_a_core(name, tmp_path):
    core = leak(HOARDS, flags=G1)
    (said,) = in_debugger(name, f"WALK memory --json --hprof {tmp_path}/dump", core=core)
    assert report_in(said) == memory_of(core.path)
    assert (tmp_path / "dump").stat().st_size > report_in(said)["heap"]["bytes"]


@pytest.mark.parametrize("name", ["gdb", *wide("lldb")])
def test_a_debugger_reads_the_heap_of_its_process(name):
    with live_jvm(25, LEAKS.with_arguments("local", 20_000)) as jvm:
        (said,) = in_debugger(name, "WALK memory --json", pid=jvm.pid)
        assert "filler" in jvm.thread_dump()
    holder = report_in(said)["heap"]["holders"][0]
    assert (holder["root"]["variable"], holder["mostly"], holder["count"]) == ("batch", "Leaks$Session", 20_000)


@pytest.mark.wide
def test_explain_in_a_debugger_with_another_python_gives_the_holder(tmp_path):
    core = out_of_memory(tmp_path, HOARDS.with_arguments("bystander"))
    (said,) = in_gdb("jstack-walk explain", core=core, gdb=gdb_with_python39())
    assert "The static field Hoards.PLUGINS keeps" in said


def test_the_picture_zooms(tmp_path):
    jstack_walk("memory", leak(HOARDS, flags=G1).path, "--html", tmp_path / "page.html")
    with page_at(tmp_path / "page.html") as page:

        def box(name):
            return page.locator("#picture").get_by_role("button", name=name).first

        whole = box("the live heap").bounding_box()["width"]
        assert box("Hoards.SORTED").bounding_box()["width"] == pytest.approx(whole * 0.08, rel=0.3)
        box("Hoards.SORTED").click()
        assert box("Hoards.SORTED").bounding_box()["width"] == whole
        assert box("3,000 Hoards$Sorted").bounding_box()["width"] > whole / 2
        expect(box("Hoards.LINKED")).to_have_count(0)
        page.keyboard.press("Escape")
        expect(box("Hoards.LINKED")).to_be_visible()
        expect(page.locator("#answer")).to_contain_text("Hoards.BUFFERS")
