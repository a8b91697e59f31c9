import re

from fastapi import FastAPI
from playwright.sync_api import expect

from buslens.bus import Chain
from support.depot import ShipOrder
from support.workshop import Notify, fill


def test_a_broken_chain_is_resumed_from_its_row(depot, page, visit):
    depot.error = ConnectionError("The carrier did not answer")

    @depot.bus.handler
    def notify(message: Notify): ...

    depot.bus.dispatch(Chain(Notify("a"), ShipOrder(1), Notify("b"), on_error=Notify("sorry")))
    depot.work()
    visit("/chains?state=failed")
    expect(page.locator(".step")).to_have_text(["Notify", "ShipOrder", "Notify, not reached"])
    expect(page.locator(".chain")).to_contain_text("Its on_error, Notify, has already run.")

    depot.error = None
    page.get_by_role("button", name="Resume from here").click()
    expect(page.get_by_role("heading", name="No failed chains")).to_be_visible()
    depot.work()
    page.get_by_role("link", name="Completed").click()
    expect(page.locator(".step.state-succeeded")).to_have_count(3)


def test_cancelling_by_query_goes_on_in_a_mount_with_no_lifespan_and_is_undone(depot, page, visit):
    depot.bus.dispatch_many(ShipOrder(order, {"batch": "bad"}) for order in range(1500))
    kept = depot.dispatch()
    host = FastAPI()
    host.mount("/bus", depot.dashboard())
    visit("/bus/messages", host)
    page.keyboard.press("/")
    page.keyboard.type("payload.details.b")
    for offered in ("payload.details.batch:", "bad"):
        expect(page.get_by_role("option")).to_contain_text([offered])
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
    page.get_by_role("button", name="Cancel waiting…").press("Enter")
    expect(page.get_by_role("dialog", name="Cancel 1,500 waiting messages?")).to_be_visible()
    page.keyboard.type("A bad import")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Follow it").click()
    expect(page.locator(".operation")).to_contain_text(
        re.compile(r"Cancelled 1,500 messages\..*A bad import", re.DOTALL)
    )
    assert (depot.operations.stats().queues[0].queued, depot.state_of(kept)) == (1, "queued")

    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".operation").first).to_contain_text("Restored 1,500 messages.")
    assert depot.operations.stats().queues[0].queued == 1501


def test_an_edit_is_sent_only_as_it_was_reviewed(depot, page, visit):
    [dead] = depot.dead_letters(details={"carrier": "pigeon", "api_key": "zq7-marker"})
    visit(f"/messages/{dead}")
    page.get_by_role("link", name="Edit and retry").click()
    box = page.get_by_label("Payload, as JSON")
    shown = box.input_value()
    box.fill(shown[:-1])
    page.get_by_role("button", name="Review the changes").click()
    expect(page.locator("#problem")).to_contain_text("This is not JSON")

    for carrier in ("owl", "van"):
        box.fill(shown.replace("pigeon", carrier))
        page.get_by_label("Reason").fill("No pigeons")
        page.locator("#editor .primary").click()
        expect(page.locator(".diff-added")).to_contain_text(carrier)
        assert depot.state_of(dead) == "dead"
    page.get_by_role("button", name="Retry with these changes").click()
    expect(page.locator("#operators")).to_contain_text("No pigeons")
    assert depot.bus.store.rows(ids=[dead], bodies=True)[0].body.endswith(
        b'{"carrier":"van","api_key":"zq7-marker"}}'
    )


def test_keys_and_queues_are_paused_and_resumed_and_a_note_is_kept(depot, page, visit, update):
    *_, group = fill(depot)
    for path, row in (("/limits", "#limit-mail [data-row]"), ("/queues", "#queue-shipping")):
        visit(path)
        page.locator(row).first.get_by_role("button", name="Pause").click()
        expect(page.locator(row).first).to_contain_text("Paused")
        page.locator(row).first.get_by_role("button", name="Resume").click()
        expect(page.locator(row).first).not_to_contain_text("Paused")
    visit(group)
    page.get_by_role("button", name="Edit the note").click()
    page.get_by_label("Text of the note").fill("Safe to retry")
    update()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#note")).to_contain_text("Safe to retry")


def test_a_stretch_of_a_chart_lists_its_messages_by_pointer_and_by_keyboard(depot, page, visit):
    depot.dead_letters(2)
    visit("/")
    box = page.locator("#outcomes-chart .u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + 40, steps=4)
    page.mouse.up()
    expect(page.locator("#search")).to_have_value(re.compile(r"since:\S+Z until:\S+Z"))
    expect(page.locator("[data-row]")).to_have_count(2)

    visit("/")
    page.locator("#outcomes-chart").focus()
    for key in ("Home", "Shift+ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="No messages match")).to_be_visible()
