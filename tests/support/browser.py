"""Our pages, in a real browser."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("google-chrome", "chromium", "chromium-browser"))), None)
    assert path, "Chromium is not installed; scripts/test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def watched_page(browser, file):
    """A page in which to open the file. It must raise no error or dialog, and fetch nothing but itself."""
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("pageerror", events.append)
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert events == [file.as_uri()]


@contextmanager
def page_at(file):
    with chromium() as browser, watched_page(browser, file) as page:
        page.goto(file.as_uri())
        yield page
