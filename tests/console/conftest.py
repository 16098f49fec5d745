import pytest
from playwright.sync_api import expect

from tests.console.browser import chromium, find_chromium
from tests.console.page import Console
from tests.support.environment import require
from tests.support.server import Server

PATIENCE_MS = 20_000
VIEWPORT = {"width": 1200, "height": 800}
ADMIN_KEY = "admin-key-for-the-console"
# Waiting for the next poll would be most of a test's time. Toasts, which last longer, keep their lifetime.
# The ten seconds that the console waits for an answer shrink only where a test sets `impatient`.
HURRY_TIMERS = """{
    const schedule = setTimeout;
    const hurried = (ms) => (ms >= 1000 && ms <= 4000) || (ms === 10000 && window.impatient);
    window.setTimeout = (task, ms) => schedule(task, hurried(ms) ? Math.min(ms / 2.5, 1500) : ms);
}"""
FORGET = """async () => {
    if (!location.host) return;
    (await import("/console/credentials.js")).credentials.provider = "";
    for (const closable of document.querySelectorAll("dialog, .toast")) closable.remove();
    window.impatient = false;
    sessionStorage.clear();
}"""


@pytest.fixture(scope="package")
def browser():
    """Playwright's event loop owns the thread while it runs, so it must end before any async test starts."""
    expect.set_options(timeout=PATIENCE_MS)
    with chromium(require(find_chromium(), "Chromium")) as browser:
        yield browser


@pytest.fixture(scope="package")
def tab(browser):
    """Shared, since loading the console costs more than most tests do. Each has a workspace of its own."""
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport=VIEWPORT, reduced_motion="reduce", permissions=permissions) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(HURRY_TIMERS)
        yield Console(context.new_page())


@pytest.fixture
def console(tab):
    """Every test also checks that no script failed, and that the page tried to load nothing forbidden."""
    tab.faults.clear()
    yield tab
    tab.page.unroute_all(behavior="ignoreErrors")
    tab.page.set_viewport_size(VIEWPORT)
    tab.page.evaluate(FORGET)
    assert tab.faults == []


@pytest.fixture
def page(console):
    return console.page


@pytest.fixture(scope="package")
def guarded_server(upstream, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded"), upstream.url, admin_key=ADMIN_KEY) as server:
        yield server


@pytest.fixture
def guarded(guarded_server, page):
    """A server that asks for keys, and a tab that has none."""
    page.goto("about:blank")
    yield guarded_server
    # A console that loses its key reloads itself, which would abort the next test's navigation.
    page.goto(f"{guarded_server.url}/healthz")
