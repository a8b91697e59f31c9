"""The Chromium that is on PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import sync_playwright

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
ABSENT = "Chromium is not on PATH. Install it, for example with `apt install chromium`."


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=PROGRAM, args=["--font-render-hinting=none"])
        yield browser
        browser.close()


def accessibility_faults(page):
    """Axe's violations, with their markup. Its whole report takes longer to fetch than to make."""
    page.evaluate(f"() => {{ {AXE_SCRIPT}\n }}")
    return page.evaluate("""async () => {
        const { violations } = await axe.run({ resultTypes: ["violations"] });
        return violations.map(({ id, impact, nodes }) => ({ id, impact, html: nodes.map((n) => n.html) }));
    }""")
