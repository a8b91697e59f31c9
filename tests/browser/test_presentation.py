from dataclasses import dataclass

import pytest
from playwright.sync_api import expect

from buslens.bus import Unrecoverable
from buslens.bus.controls.pauses import pause
from buslens.dashboard import Switch, Viewer
from support.chromium import accessibility_faults

MARKUP = "<i>\"'&amp;</i>"


@dataclass(frozen=True)
class Note:
    text: str


def test_markup_in_any_name_payload_or_error_shows_as_text(depot, page, visit, update):
    @depot.bus.message(name=f"type-{MARKUP}")
    @dataclass(frozen=True)
    class Marked:
        fields: dict[str, str]

    @depot.bus.handler(name=f"handler-{MARKUP}")
    def refuse(message: Marked) -> None:
        raise Unrecoverable(f"error-{MARKUP}") from ValueError("source <i>line</i>")

    depot.bus.route(Marked, queue=f"queue-{MARKUP}")
    message = Marked({f"key-{MARKUP}": f"value-{MARKUP}"})
    dead = depot.bus.dispatch(message, stamps=[Note(f"stamp-{MARKUP}")]).id
    depot.work(f"queue-{MARKUP}")
    switch = Switch("marked", f"switch-{MARKUP}", MARKUP, lambda: True, lambda on: None)
    dashboard = depot.dashboard(auth=lambda request: Viewer(f"viewer-{MARKUP}"), switches=[switch])

    def shown(*names):
        update()
        for name in names:
            expect(page.locator("body")).to_contain_text(f"{name}-{MARKUP}")
        assert page.locator("i").count() == 0

    visit("/dead-letters", dashboard)
    shown("type", "queue", "error", "switch", "viewer")
    visit(f"/messages/{dead}")
    page.get_by_role("button", name="Remove").click()
    shown("type", "error", "handler", "key", "value", "stamp", "Removed by viewer")
    expect(page.locator(".raised").first).to_contain_text("<i>line</i>")
    page.get_by_role("heading", level=1).get_by_role("link").click()
    expect(page.locator(f"#message-{dead}")).to_be_visible()
    shown("type")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_serious(depot, page, visit, scheme):
    def check():
        serious = [each for each in accessibility_faults(page) if each["impact"] in ("serious", "critical")]
        assert serious == [], page.url

    page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
    switch = Switch("outage", "Carrier outage", "Shipping fails.", lambda: True, lambda on: None)
    visit("/messages", depot.dashboard(switches=[switch]))
    check()

    depot.dispatch()
    depot.work()
    dead, _ = depot.dead_letters(
        2, details={"password": "hunter2", "sizes": [1, None]}, stamps=[Note("gift")]
    )
    depot.dispatch(delay=60)
    depot.dispatch()
    for path in ("/messages", f"/messages/{dead}"):
        visit(path)
        check()

    visit("/dead-letters")
    page.get_by_role("button", name="Remove", exact=True).first.click()
    expect(page.locator("#dead-letters [data-row]")).to_have_count(1)
    page.get_by_label("Select all on this page").check()
    check()
    page.keyboard.press("?")
    check()


def test_a_phone_shows_every_state_that_a_queue_has_messages_in(depot, page, visit):
    depot.dead_letters(2)
    depot.dispatch(delay=3600)
    page.set_viewport_size({"width": 390, "height": 800})
    visit("/queues")
    expect(page.locator("#queue-shipping").get_by_text("1 delayed · 2 dead")).to_be_visible()


def test_many_queues_push_neither_the_pages_nor_a_switch_out_of_a_low_window(depot, page, visit):
    for number in range(12):
        pause(depot.bus.store, "queue", f"queue-{number}", actor="ops")
    switch = Switch("outage", "Outage", "Shipping fails.", lambda: True, lambda on: None)
    page.set_viewport_size({"width": 1280, "height": 650})
    visit("/activity", depot.dashboard(switches=[switch]))
    for part in (".brand", "#navigation-pages", "#switch-outage", "#navigation-viewer"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
