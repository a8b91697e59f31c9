import pytest
from playwright.sync_api import expect

from support import chromium
from support.depot import TOKEN, depot

__all__ = ["depot"]

expect.set_options(timeout=30_000)


# Not for the whole session: while Playwright runs, other tests could not start an event loop.
@pytest.fixture(scope="module")
def browser():
    if not chromium.PROGRAM:
        pytest.skip(chromium.ABSENT)
    with chromium.chromium() as browser:
        yield browser


@pytest.fixture
def console():
    """What the browser complained of. A test that expects a complaint takes it out."""
    return []


@pytest.fixture
def page(browser, console):
    context = browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id="Asia/Tokyo")
    page = context.new_page()
    page.on("console", lambda line: console.append(line.text))
    page.on("pageerror", lambda error: console.append(str(error)))
    yield page
    context.close()
    assert console == []


@pytest.fixture
def visit(depot, page):
    """Opens a path of the depot's dashboard, and stops asking for updates before that server ends."""
    urls = []

    def visit(path, app=None):
        if not urls:
            urls.append(depot.serve(app))
        page.goto(f"{urls[0]}{path}{'&' if '?' in path else '?'}token={TOKEN}")

    yield visit
    page.close()


@pytest.fixture
def update(page):
    """Has the page update now, as it does when its tab is shown, and waits until it has."""
    return lambda: page.evaluate("""() => new Promise((resolve) => {
        const banner = document.getElementById("connection");
        let request;
        banner.addEventListener("htmx:config:request", ({ detail }) => (request ??= detail.ctx));
        banner.addEventListener("htmx:finally:request", ({ detail }) => detail.ctx === request && resolve());
        document.dispatchEvent(new Event("visibilitychange"));
    })""")
