"""Takes the pictures in the docs from the real demo: `make screenshots`."""

import re
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from support import chromium
from support.demo import FAILING_TYPE, RELEASE_TYPE, start_demo
from support.examples import start_example
from support.project import Project

CHECKOUT = Path(__file__).resolve().parents[2]


def take(page, path, scale="css"):
    page.mouse.move(0, 0)
    shown = "".join(frame.locator("body").inner_text() for frame in page.frames)
    for folder in (CHECKOUT, Path(tempfile.gettempdir()), Path(sys.prefix)):
        assert f"{folder}/" not in shown, f"{path.name} would show {folder}"
    picture = Image.open(BytesIO(page.screenshot(scale=scale, animations="disabled")))
    # Flat colours lose nothing visible in a palette, and the file is a third of the size.
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)
    print(f"{path.name}: {path.stat().st_size // 1024} KiB")


def careful_retry(page, outcome):
    page.locator("#group-actions").get_by_role("button", name="Careful retry").click()
    page.get_by_role("dialog").get_by_role("button", name="carefully").click()
    expect(page.locator("#group-operations")).to_contain_text(outcome, timeout=60_000)


def photograph(browser, demo, folder):
    page = browser.new_page(viewport={"width": 1360, "height": 760}, device_scale_factor=2)

    def visit(path, name, scheme="light"):
        page.emulate_media(color_scheme=scheme)
        page.goto(demo.url + path)
        take(page, folder / f"{name}.png")

    page.goto(demo.link)
    # Long enough for the charts to have a shape.
    page.wait_for_timeout(150_000)
    page.get_by_role("switch", name="Bad release").click()
    finding = page.locator(".finding", has_text=RELEASE_TYPE)
    expect(finding).to_contain_text(re.compile(r"[4-9]\d dead letters"), timeout=60_000)
    group = finding.get_by_role("link").get_attribute("href")
    page.set_viewport_size({"width": 1360, "height": 1000})
    visit("/", "overview")
    page.set_viewport_size({"width": 1360, "height": 760})
    for path, name in (
        ("/dead-letters", "dead-letters"),
        ("/chains", "chains"),
        ("/limits", "limits"),
        ("/schedules", "schedules"),
    ):
        visit(path, name)
    visit("/messages", "messages", "dark")
    visit(group, "group")
    careful_retry(page, "the same error came back")
    page.get_by_role("switch", name="Bad release").click()
    demo.wait_for_release("1.8.1")
    careful_retry(page, re.compile(r"\d\d succeeded\."))
    visit("/activity", "activity")

    page.goto(f"{demo.url}/dead-letters?q=type:{FAILING_TYPE}")
    page.locator("[data-open]").nth(1).click()
    page.get_by_role("switch", name="EU speech outage").click()
    page.get_by_role("button", name="Resume from here").click()
    expect(page.locator("#chain .step.state-succeeded").last).to_have_text("PublishEpisode", timeout=30_000)
    page.set_viewport_size({"width": 1360, "height": 1000})
    page.reload()
    take(page, folder / "message.png", scale="device")


def photograph_toolbar(browser, url, folder):
    page = browser.new_page(viewport={"width": 1160, "height": 860})
    page.goto(url)
    page.get_by_role("textbox").fill("anvil")
    page.get_by_role("button").click()
    bar = page.locator("buslens-toolbar a")
    expect(bar).to_contain_text("1 succeeded", timeout=30_000)
    bar.click()
    expect(page.frame_locator("buslens-toolbar iframe").locator(".entry-error")).to_be_visible()
    take(page, folder / "toolbar.png")


def main(folder):
    if not chromium.PROGRAM:
        sys.exit(chromium.ABSENT)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary, chromium.chromium() as browser:
        project = Project(Path(temporary))
        try:
            photograph_toolbar(browser, start_example(project, "fastapi"), folder)
            project.stop_all()
            photograph(browser, start_demo(project), folder)
        finally:
            project.stop_all()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
