"""The review page in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, and nothing may be refused by the page's own policy."""
    tab, errors = browser.new_page(), []
    tab.on("pageerror", errors.append)
    tab.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
    yield tab
    tab.close()
    assert errors == []


@pytest.fixture
def serve(cli):
    """Starts `review --serve`, and gives its process and address."""

    def start():
        server = cli.spawn("review", "--serve")
        url = server.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), server.stderr.read()
        return server, url

    return start


def task(page, id):
    return page.locator(".task", has=page.locator("h3 .id").get_by_text(id, exact=True))


def send_back(page, id, comment):
    task(page, id).get_by_text("Send back with a comment").click()
    task(page, id).get_by_role("textbox").fill(comment)
    task(page, id).get_by_role("button", name="Send back").click()
