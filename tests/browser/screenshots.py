"""Takes the pictures in the docs from the real demo: `make screenshots`."""

import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from support import chromium
from support.demo import FAILING_TYPE, start_demo
from support.project import Project

CHECKOUT = Path(__file__).resolve().parents[2]


def take(page, path, scale="css"):
    page.mouse.move(0, 0)
    shown = page.locator("body").inner_text()
    for folder in (CHECKOUT, Path(tempfile.gettempdir()), Path(sys.prefix)):
        assert f"{folder}/" not in shown, f"{path.name} would show {folder}"
    picture = Image.open(BytesIO(page.screenshot(scale=scale, animations="disabled")))
    # Flat colours lose nothing visible in a palette, and the file is a third of the size.
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)
    print(f"{path.name}: {path.stat().st_size // 1024} KiB")


def photograph(browser, demo, folder):
    page = browser.new_page(viewport={"width": 1360, "height": 640}, device_scale_factor=2)
    page.goto(demo.link)

    page.goto(f"{demo.url}/dead-letters")
    expect(page.locator("[data-row]").nth(7)).to_be_visible(timeout=180_000)
    take(page, folder / "dead-letters.png")

    page.emulate_media(color_scheme="dark")
    page.goto(f"{demo.url}/messages")
    take(page, folder / "messages.png")

    page.emulate_media(color_scheme="light")
    page.goto(f"{demo.url}/dead-letters")
    page.locator("[data-open]", has_text=FAILING_TYPE).nth(1).click()
    page.get_by_role("switch", name="EU speech outage").click()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#standing")).to_contain_text("Succeeded", timeout=30_000)
    page.set_viewport_size({"width": 1360, "height": 902})
    page.reload()
    take(page, folder / "message.png", scale="device")


def main(folder):
    if not chromium.PROGRAM:
        sys.exit(chromium.ABSENT)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary, chromium.chromium() as browser:
        project = Project(Path(temporary))
        try:
            photograph(browser, start_demo(project), folder)
        finally:
            project.stop_all()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
