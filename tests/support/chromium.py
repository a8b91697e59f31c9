"""The Chromium that is on PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
ABSENT = "Chromium is not on PATH. Install it, for example with `apt install chromium`."


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=PROGRAM, args=["--font-render-hinting=none"])
        yield browser
        browser.close()
