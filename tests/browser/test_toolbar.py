from pathlib import Path

import pytest
from playwright.sync_api import expect

import buslens.static
from buslens.collector.model import STATES
from support.chromium import accessibility_faults
from support.demo import start_demo
from support.examples import start_example
from support.site import Greet, Ship, site
from support.waiting import wait_until

__all__ = ["site"]

HTMX = (Path(buslens.static.__path__[0]) / "vendor/htmx.min.js").read_bytes()


def bar_of(page):
    return page.locator("buslens-toolbar a")


def panel_of(page):
    bar_of(page).click()
    return page.frame_locator("buslens-toolbar iframe")


@pytest.mark.parametrize(
    ("name", "queue", "count", "outcome", "bad", "error"),
    [
        ("fastapi", "orders", 2, "teapot: shipped", "anvil", "anvil is out of stock"),
        ("django", "mail", 2, "reader@example.com: welcomed", "a@example.invalid", "cannot receive mail"),
        ("flask", "library", 3, "kelp: 1", "fine; " + "long " * 10, "The line has 49 characters"),
    ],
)
def test_in_each_example_the_bar_follows_a_form_into_the_worker(
    project, page, name, queue, count, outcome, bad, error
):
    url, bar = start_example(project, name), bar_of(page)
    page.goto(url)
    expect(bar).to_have_text("0 messages")
    wait_until(lambda: page.request.post(f"{url}/_buslens/api/pause?queue={queue}").ok)
    page.get_by_role("button").click()
    expect(bar).to_contain_text("1 queued")
    assert page.request.post(f"{url}/_buslens/api/resume?queue={queue}").ok
    expect(bar).to_contain_text(f"{count} succeeded")
    expect(bar).to_have_attribute("data-state", "succeeded")
    page.reload()
    expect(page.get_by_text(outcome)).to_be_visible()

    page.get_by_role("textbox").fill(bad)
    page.get_by_role("button").click()
    expect(bar).to_have_attribute("data-state", "failed")
    expect(panel_of(page).locator(".entry-error")).to_contain_text(error)
    if name == "fastapi":
        expect(bar).to_contain_text("1 succeeded")
        page.reload()
        expect(page.get_by_text(f"anvil: failed: {error}")).to_be_visible()
    page.close()


def test_the_demos_studio_carries_the_bar(project, page):
    page.goto(start_demo(project).link)
    page.get_by_role("link", name="Studio").click()
    page.get_by_role("button", name="Follow").first.click()
    expect(bar_of(page)).to_contain_text("succeeded")
    expect(panel_of(page).get_by_text("SetUpLibrary").first).to_be_visible()
    page.close()


def test_under_a_nonce_only_policy_the_bar_works_and_adds_no_global(site, page):
    policy = "script-src 'nonce-abc123'; style-src 'nonce-abc123'"
    body = b"<html><head><link rel=icon href=data:,></head><body><p>Tea</p></body></html>"

    def view(path):
        site.bus.dispatch(Greet("you"))
        return body, 200, {"content-security-policy": policy}

    page.goto(str(site.serve(view, enabled=False).base_url))
    look = "() => [Object.keys(window), document.body.innerHTML, document.body.offsetHeight]"
    bare = page.evaluate(look)
    assert page.goto(str(site.serve(view).base_url)).headers["content-security-policy"] == policy
    expect(bar_of(page)).to_contain_text("1 succeeded")
    assert page.evaluate(look) == bare
    expect(panel_of(page).get_by_text("Greet").first).to_be_visible()
    page.close()


def test_an_htmx_body_swap_a_fetch_and_back_leave_one_working_bar(site, page):
    def view(path):
        if path == "/htmx.js":
            return HTMX, 200, {"content-type": "text/javascript"}
        if path != "/":
            site.bus.dispatch(Greet(path))
        head = "<head><link rel=icon href=data:,><script src=/htmx.js></script></head>"
        link = '<a href="/next" hx-get="/next" hx-target="body" hx-push-url="true">Next</a>'
        return f"<html>{head}<body><h1>At {path}</h1>{link}</body></html>".encode()

    page.goto(str(site.serve(view).base_url))
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("heading")).to_have_text("At /next")
    expect(bar_of(page)).to_contain_text("1 succeeded")
    page.go_back()
    expect(page.get_by_role("heading")).to_have_text("At /")
    page.evaluate("fetch('/data').then((response) => response.text())")
    expect(page.locator("buslens-toolbar")).to_have_count(1)
    expect(panel_of(page).get_by_role("heading", name="GET /data")).to_be_visible()
    page.close()


@pytest.mark.parametrize("site", ["asgi"], indirect=True)
def test_the_profile_button_profiles_the_next_request_and_the_pages_pass_axe(site, page):
    client = site.serve(lambda path: site.bus.dispatch_many([Greet("you", 0.02), Ship(1)]) and None)
    page.goto(str(client.base_url))
    panel = panel_of(page)
    panel.get_by_text("Greet").first.click()
    panel.get_by_role("button", name="Profile").click()
    expect(panel.get_by_text("Requests from this browser profile greet")).to_be_visible()
    profile = page.reload().headers["x-buslens-profile"]
    expect(panel_of(page).locator(".profile-report")).to_contain_text("sleep")
    for path in (profile, "/_buslens/requests"):
        page.goto(str(client.base_url.join(path)))
        assert accessibility_faults(page) == []
    page.close()


def test_the_bar_gives_each_state_the_dashboards_colour(project, page):
    demo = start_demo(project)
    states = [state for state in STATES if state != "failed"]
    totals = {"messages": len(states), "states": dict.fromkeys(states, 1)}
    page.route("**/bar?*", lambda route: route.fulfill(json={"totals": totals}))
    page.emulate_media(color_scheme="dark")
    page.goto(demo.link)
    page.get_by_role("link", name="Studio").click()
    for state in states:
        colour = page.locator("h1").evaluate(
            "(title, look) => (title.className = look) && getComputedStyle(title).color",
            f"toned state-{state}",
        )
        expect(bar_of(page).get_by_text(f"1 {state}")).to_have_css("color", colour)
    page.close()
