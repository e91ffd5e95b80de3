from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.files import as_jsonl, command, configured, save
from tests.support.programs import program

QUIET = "gpu quic background-networking component-update sync"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: while it lasts, this thread can run no other event loop.
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[f"--disable-{part}" for part in QUIET.split()]
        )


@contextmanager
def watched(browser, **device):
    """Fails the test on anything left in `complaints`, which takes in breaches of the policy."""
    page = browser.new_page(**device)
    page.complaints = []
    page.on("console", lambda message: page.complaints.append(message.text))
    page.on("pageerror", lambda error: page.complaints.append(error.stack))
    yield page
    complaints = list(page.complaints)
    page.close()
    assert complaints == []


@pytest.fixture
def page(browser):
    with watched(browser, viewport={"width": 1280, "height": 800}) as page:
        yield page


@pytest.fixture
def phone(browser):
    with watched(browser, viewport={"width": 360, "height": 700}, has_touch=True) as page:
        yield page


@pytest.fixture
def written(tmp_path):
    """Opens what a command writes for these events, and checks that it asks for nothing else."""
    requests = []

    def write(page, kind, events, config=None, *flags, status=0):
        source, settings = (
            save(tmp_path, as_jsonl(events), "e.jsonl"),
            configured(tmp_path, config or {}),
        )
        done = command(kind, source, *settings, *flags, "--format", "html")
        assert done.status == status, done.err
        output = save(tmp_path, done.out, "out.html")
        page.on("request", lambda request: requests.append(request.url))
        page.goto(output.as_uri())
        expect(page.locator("#scores")).to_be_visible()

    yield write
    assert len(requests) == 1
