import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from processes import PATIENCE, Site

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        # Chromium will not start as root with its sandbox.
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def page(browser):
    """Fails the test on an error in a script, or a request that the page's policy stopped."""
    page, errors = browser.new_page(viewport={"width": 1600, "height": 900}), []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda it: "Security Policy" in it.text and errors.append(it.text))
    yield page
    page.close()
    assert errors == []
