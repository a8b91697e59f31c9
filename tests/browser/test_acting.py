from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from buslens.dashboard import Switch


def test_retry_links_to_the_message_under_a_nested_mount(depot, page, visit):
    [dead] = depot.dead_letters()
    inner = Starlette(routes=[Mount("/bus", depot.dashboard(), name="bus")])
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    visit("/ops/bus/", Starlette(routes=[Mount("/ops", inner, name="ops")]))
    page.get_by_role("link", name="Dead letters").click()
    page.get_by_role("button", name="Retry", exact=True).click()

    expect(page.get_by_role("heading", name="No dead letters")).to_be_visible()
    page.get_by_role("link", name="View message").click()
    expect(page.locator("#standing")).to_contain_text("Queued on shipping, which has no live worker")
    assert page.url.endswith(f"/ops/bus/messages/{dead}")
    links = page.locator("a[href]").evaluate_all("(links) => links.map((link) => link.href)")
    assert [url for url in requested + links if "/ops/bus/" not in url] == []


def test_a_removal_can_be_undone_from_its_toast_and_from_the_message(depot, page, visit):
    [dead] = depot.dead_letters()
    visit("/dead-letters")
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.locator("#dead-letters [data-row]")).to_have_count(0)
    assert depot.state_of(dead) == "discarded"
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#dead-letters [data-row]")).to_have_count(1)

    visit(f"/messages/{dead}")
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("button", name="Undo removal").click()
    expect(page.locator("#operators li")).to_contain_text(["Restored", "Removed", "Restored", "Removed"])
    assert depot.state_of(dead) == "dead"


def test_a_selection_outlives_updates_and_is_retried_only_once_confirmed(depot, page, visit, update):
    first, second, third = depot.dead_letters(3)
    visit("/dead-letters")
    page.get_by_label(f"Select {first}").check()
    page.get_by_label(f"Select {third}").check()
    update()
    expect(page.locator("[data-selected]")).to_have_text("2 selected")

    page.get_by_role("button", name="Retry selected").click()
    page.get_by_role("button", name="Cancel").click()
    update()
    assert depot.state_of(first) == "dead"
    assert page.locator(".toast").count() == 0

    page.get_by_role("button", name="Retry selected").click()
    page.get_by_role("dialog").get_by_role("button", name="Retry selected").click()
    expect(page.locator("#toasts")).to_contain_text("Retried 2 messages")
    expect(page.locator("#dead-letters [data-row]")).to_have_count(1)
    assert [depot.state_of(each) for each in (first, second, third)] == ["queued", "dead", "queued"]


def test_removing_a_whole_page_can_be_undone(depot, page, visit):
    depot.dead_letters(3)
    visit("/dead-letters")
    page.get_by_label("Select all on this page").check()
    page.get_by_role("button", name="Remove selected").click()
    expect(page.get_by_role("heading", name="No dead letters")).to_be_visible()
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#toasts")).to_contain_text("Restored 3 messages")
    expect(page.locator("#dead-letters [data-row]")).to_have_count(3)


def test_retrying_a_death_that_is_no_longer_the_latest_is_explained(depot, page, visit, console):
    [dead] = depot.dead_letters()
    visit("/dead-letters")
    page.get_by_label(f"Select {dead}").check()
    depot.operations.retry(dead, actor="someone else")
    depot.work()
    page.get_by_role("button", name="Retry", exact=True).click()

    expect(page.locator(".toast.tone-warning")).to_contain_text("again")
    expect(page.locator("#dead-letters [data-row]")).to_contain_text("died 2 times")
    expect(page.get_by_label(f"Select {dead}")).not_to_be_checked()
    assert depot.state_of(dead) == "dead"
    assert "409" in console.pop()


def test_a_double_click_does_not_reach_the_row_that_moves_up(depot, page, visit, update):
    depot.dead_letters(2)
    visit("/dead-letters")
    page.get_by_role("button", name="Retry", exact=True).first.click()
    expect(page.locator("#dead-letters [data-row]")).to_have_count(1)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    update()
    assert depot.operations.dead_letters().total == 1


def test_a_read_only_viewer_gets_nothing_that_acts(depot, page, visit):
    [dead] = depot.dead_letters()
    switch = Switch("outage", "Carrier outage", "Shipping fails.", lambda: True, lambda on: None)
    for path in ("/dead-letters", f"/messages/{dead}"):
        visit(path, depot.dashboard(read_only=True, switches=[switch]))
        expect(page.locator("main")).to_contain_text("The carrier did not answer")
        expect(page.locator("#navigation-switches")).to_contain_text("On")
        assert page.locator("[hx-post], [type=checkbox]").count() == 0
