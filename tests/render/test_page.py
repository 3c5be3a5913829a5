"""The HTML page, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, watched_page
from tests.support.cli import core_report, frame_names, jstack_walk
from tests.support.cores import core
from tests.support.reports import crash_report, java, native, save

MARKUP = "</script><img src=x onerror=alert(1)><!--$script"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page for these inputs."""
    file = tmp_path / "page.html"
    with watched_page(browser, file) as page:

        def open_page(*inputs):
            jstack_walk("triage", *inputs, "--html", file, "--jobs", 1)
            page.goto(file.as_uri())
            return page

        yield open_page


def box(page, name):
    return page.locator("#flame").get_by_role("button", name=name, exact=True).first


def test_groups_flame_graph_and_search(show):
    paths = core(17).path, core(21).path, core(21, "unsafe").path
    reports = [core_report(path) for path in paths]
    threads = [len(report["threads"]) for report in reports]
    started = sum("thread_native_entry" in frame_names(thread) for report in reports for thread in report["threads"])
    page = show(*paths)
    groups, status = page.locator("#groups details"), page.locator("#status")
    expect(groups.locator("summary b")).to_have_text(["2 cores", "1 core"])
    expect(groups.first.locator("ol li").first).to_contain_text("zoo_fault (zoo.c:10) in libzoo.so")
    groups.last.locator("summary").click()
    expect(groups.last.locator("ol li").first).to_contain_text("Zoo.peek")

    expect(box(page, "threads at work")).to_have_count(1)
    expect(page.locator("#flame")).to_contain_text("zoo_fault")
    expect(page.locator("#flame")).not_to_contain_text("CompileBroker")
    page.check("#idle")
    share = box(page, "thread_native_entry").bounding_box()["width"] / box(page, "all threads").bounding_box()["width"]
    assert share == pytest.approx(started / sum(threads), abs=0.002)
    box(page, "CompileBroker::compiler_thread_loop").click()
    expect(page.locator("#stacks summary").first).to_contain_text("CompilerThread")
    box(page, "all threads").click()
    expect(status).to_contain_text(f"{sum(threads)} of {sum(threads)} threads")

    page.fill("#search", "ZOO_FAULT")
    expect(groups).to_have_count(1)
    expect(status).to_contain_text(f"2 of {sum(threads)} threads")
    expect(page.locator("#flame .match").first).to_have_text("zoo_fault")
    page.fill("#search", "zoo-callback")
    page.select_option("#scope", index=2)
    expect(status).to_contain_text(f"1 of {threads[2]} threads")
    expect(page.locator("#stacks")).to_contain_text("zoo_call_java")


def test_names_stay_text(show, tmp_path):
    report = crash_report(native(MARKUP, MARKUP), java(f"{MARKUP}.\u202e\ud800"), name=MARKUP, version=MARKUP)
    page = show(*save(tmp_path, report), tmp_path / "<img src=y>")
    expect(page.locator("img")).to_have_count(0)
    for part in ("#groups summary", "#groups ol", "#flame", "#stacks summary", "#scope"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("#groups ol")).to_contain_text(r"\u202e\ud800")
    expect(page.locator("#failed")).to_contain_text("<img src=y>")


def test_a_very_deep_stack_and_many_distinct_ones(show, tmp_path):
    report = crash_report(*[java("App.even"), java("App.odd")] * 10_000)
    report["threads"] += [
        {"tid": n, "name": f"w{n}", "complete": True, "frames": [java(f"App.m{n}")]} for n in range(8, 158)
    ]
    page = show(*save(tmp_path, report))
    expect(box(page, "<more frames>")).to_have_count(1)
    expect(page.locator("#stacks details")).to_have_count(100)
    page.click("#more")
    expect(page.locator("#stacks details")).to_have_count(151)
