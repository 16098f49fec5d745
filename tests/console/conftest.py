import pytest
from playwright.sync_api import expect

from tests.console.browser import chromium, find_chromium
from tests.console.page import Console
from tests.support.environment import require

PATIENCE_MS = 20_000
# Waiting for the next poll would be most of a test's time. Toasts, which last longer, keep their lifetime.
HURRY_POLLS = """{
    const schedule = setTimeout;
    window.setTimeout = (task, ms) => schedule(task, ms >= 1000 && ms <= 4000 ? ms / 4 : ms);
}"""


@pytest.fixture(scope="package")
def browser():
    """Playwright's event loop owns the thread while it runs, so it must end before any async test starts."""
    expect.set_options(timeout=PATIENCE_MS)
    with chromium(require(find_chromium(), "Chromium")) as browser:
        yield browser


@pytest.fixture(scope="package")
def browser_context(browser):
    """Shared, as a new one is slow to make. Each test has a tab, and so a sign-in, of its own."""
    with browser.new_context(viewport={"width": 1200, "height": 800}, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(HURRY_POLLS)
        # While one tab stays open, the next does not have to build a window.
        context.new_page()
        yield context


@pytest.fixture
def console(browser_context):
    """A tab. Every test also checks that no script failed and that nothing came from another host."""
    with browser_context.new_page() as page:
        console = Console(page)
        yield console
    assert console.faults == []
    assert [request.url for request in console.requests if not request.url.startswith(console.origins)] == []


@pytest.fixture
def page(console):
    return console.page
