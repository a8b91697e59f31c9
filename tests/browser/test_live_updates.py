from playwright.sync_api import expect

from support.depot import ShipOrder


def test_a_new_message_and_its_count_appear_unasked(depot, page, visit):
    visit("/messages")
    expect(page.get_by_role("heading", name="No messages yet")).to_be_visible()
    depot.dispatch(order=77)
    expect(page.locator(":not(#groups-rows) > [data-row]")).to_contain_text("order=77")
    expect(page.locator("#navigation-pages a").nth(1).locator(".count")).to_have_text("1")


def test_typed_text_and_its_caret_survive(depot, page, visit, update):
    visit("/messages")
    page.get_by_role("combobox").press_sequentially("half tped")
    for _ in "ped":
        page.keyboard.press("ArrowLeft")
    depot.dispatch()
    update()
    page.keyboard.type("y")
    expect(page.locator(":not(#groups-rows) > [data-row]")).to_have_count(1)
    expect(page.get_by_role("combobox")).to_have_value("half typed")


def test_panels_scroll_and_selected_text_survive(depot, page, visit, update):
    [dead] = depot.dead_letters(details={f"line {number}": number for number in range(10)})
    page.set_viewport_size({"width": 1280, "height": 400})
    visit(f"/messages/{dead}")
    page.locator("#attempt-2 > summary").click()
    page.locator("#error-1-1 > summary").click()
    page.locator("#error-1-1 .error-message").select_text()
    top_of_error = page.locator("#error-1-1").bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    depot.operations.remove(dead, actor="someone else")
    update()

    expect(page.locator("#standing")).to_contain_text("Discarded")
    expect(page.locator("#attempt-2")).not_to_have_attribute("open", "")
    expect(page.locator("#error-1-1")).to_have_attribute("open", "")
    assert page.evaluate("getSelection().toString()") == "The carrier did not answer"
    assert page.locator("#error-1-1").bounding_box()["y"] == top_of_error


def test_rows_keep_their_places_under_the_cursor_and_still_change_state(depot, page, visit, update):
    first = depot.dispatch()
    visit("/messages")
    page.keyboard.press("j")
    depot.bus.dispatch_many([ShipOrder(order) for order in range(60)])
    depot.work()
    update()

    expect(page.locator(":not(#groups-rows) > [data-row]")).to_contain_text(["Succeeded"])
    assert page.locator(":not(#groups-rows) > [data-row]").count() == 1
    expect(page.locator(f"#message-{first} [data-open]")).to_be_focused()
    expect(page.locator("#liveness")).to_have_text("Holding rows")

    page.keyboard.press("Escape")
    update()
    expect(page.locator(":not(#groups-rows) > [data-row]")).to_have_count(50)
    expect(page.locator("#liveness")).to_have_text("Live")


def test_a_hidden_tab_rests_and_catches_up_when_shown(depot, page, visit):
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    visit("/messages")
    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
        window.asked = 0;
        document.addEventListener("htmx:config:request", () => window.asked++);
    }""")
    depot.dispatch()
    page.clock.run_for(60_000)
    assert page.evaluate("window.asked") == 0

    page.clock.resume()
    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator(":not(#groups-rows) > [data-row]")).to_have_count(1)


def test_a_lost_connection_is_a_banner_that_goes_when_it_returns(depot, page, visit, update, console):
    depot.dead_letters()
    visit("/dead-letters")
    depot.stop_serving()
    update()
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")
    page.get_by_role("button", name="Retry", exact=True).click()
    expect(page.locator("#toasts")).to_contain_text("may not have happened")
    expect(page.locator(":not(#groups-rows) > [data-row]")).to_have_count(1)

    depot.serve()
    expect(page.locator("#connection")).to_be_hidden()
    assert all("ERR_CONNECTION" in line or "Failed to fetch" in line for line in console)
    console.clear()


def test_being_signed_out_is_a_banner_and_leaves_the_page(depot, page, visit, update, console):
    depot.dispatch()
    visit("/messages")
    page.context.clear_cookies()
    update()
    expect(page.get_by_role("alert")).to_contain_text("signed out")
    expect(page.locator(":not(#groups-rows) > [data-row]")).to_have_count(1)
    page.close()
    assert all("401" in line for line in console)
    console.clear()
