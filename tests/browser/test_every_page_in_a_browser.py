import pytest
from fastapi import FastAPI

from support.chromium import accessibility_faults
from support.workshop import LISTS, fill


def nested(depot):
    inner, outer = FastAPI(), FastAPI()
    inner.mount("/bus", depot.dashboard(), name="bus")
    outer.mount("/ops", inner, name="ops")
    return outer


@pytest.mark.parametrize(
    ("scheme", "width", "full"), [("light", 1280, True), ("dark", 390, True), ("dark", 1280, False)]
)
def test_under_a_nested_mount_each_page_fits_updates_and_passes_axe(
    depot, page, visit, update, scheme, width, full
):
    app, requested = nested(depot), []
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    page.on("request", lambda request: requested.append(request.url))
    for path in fill(depot) if full else LISTS:
        visit(f"/ops/bus{path}", app)
        if not path.endswith("/edit"):
            update()
        assert accessibility_faults(page) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        requested += page.locator("a[href], form[action]").evaluate_all(
            "(all) => all.map((each) => each.href ?? each.action)"
        )
    assert [url for url in requested if "/ops/bus/" not in url] == []


@pytest.mark.parametrize("width", [860, 1180, 1320])
def test_where_more_columns_appear_the_flexible_one_stays_readable(depot, page, visit, width):
    page.set_viewport_size({"width": width, "height": 800})
    cramped = {}
    for path in fill(depot):
        visit(path)
        widths = page.locator("th:not([class*=column-]):visible").evaluate_all(
            "(all) => all.map((each) => [each.textContent, each.offsetWidth])"
        )
        cramped |= {(path, heading): room for heading, room in widths if room < 120}
    assert cramped == {}
