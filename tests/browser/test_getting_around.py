import re

from playwright.sync_api import expect


def test_the_keyboard_moves_selects_opens_and_searches(depot, page, visit):
    depot.dead_letters(3)
    visit("/dead-letters")
    middle = page.locator("[data-row]").nth(1)
    target = middle.locator("[data-open]").get_attribute("href")
    for key in "jjjkx":
        page.keyboard.press(key)
    expect(middle.get_by_role("checkbox")).to_be_checked()
    expect(page.locator("[data-selected]")).to_have_text("1 selected")

    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**{target}")

    page.keyboard.press("/")
    page.wait_for_url("**/messages#search")
    expect(page.get_by_role("combobox")).to_be_focused()
    page.keyboard.type("jkx/?")
    expect(page.get_by_role("combobox")).to_have_value("jkx/?")


def test_searches_tabs_and_rows_are_urls_that_back_returns_to(depot, page, visit):
    [dead] = depot.dead_letters(details={"city": "Tromsø"})
    depot.dispatch(order=2, details={"city": "Tromsø"})
    depot.dispatch(order=3, details={"city": "Lisbon"})
    visit("/messages")
    rows = page.locator("[data-row]")
    page.get_by_role("combobox").fill("tromsø")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(2)
    page.locator("#states").get_by_role("link", name="Dead").click()
    expect(rows).to_have_count(1)
    rows.locator(".badge").click()
    page.wait_for_url(f"**/messages/{dead}")

    page.go_back()
    expect(rows).to_have_count(1)
    page.go_back()
    expect(rows).to_have_count(2)
    expect(page.get_by_role("combobox")).to_have_value("tromsø")


def test_a_search_that_cannot_be_read_is_explained_at_the_box(page, visit, console):
    visit("/messages")
    page.get_by_role("combobox").fill("duration:>soon")
    page.keyboard.press("Enter")
    expect(page.get_by_role("combobox")).to_have_accessible_description(re.compile("soon"))
    expect(page.get_by_role("combobox")).to_be_focused()
    expect(page.get_by_role("combobox")).to_have_value("duration:>soon")
    assert "400" in console.pop()


def test_an_id_copies_and_a_time_shows_its_exact_value(depot, page, visit):
    message_id = depot.dispatch()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit("/messages")
    page.locator("[data-row] time").hover()
    expect(page.locator("#tooltip")).to_have_text(re.compile(r":\d\d\.\d{3} GMT\+9\s.*:\d\d\.\d{3} UTC"))
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#tooltip")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == message_id


def test_a_phone_is_wide_enough_to_read_a_failure_and_retry_it(depot, page, visit):
    [dead] = depot.dead_letters(error=ValueError("unbroken" * 40), details={"note": "long" * 100})
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/messages", "/dead-letters", f"/messages/{dead}"):
        visit(path)
        expect(page.get_by_text("unbroken").filter(visible=True).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#standing")).to_contain_text("Queued")
