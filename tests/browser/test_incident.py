import re

from playwright.sync_api import expect

from support.demo import RELEASE_TYPE, SWITCH, start_demo


def careful_retry(page):
    page.locator("#group-actions").get_by_role("button", name="Careful retry").click()
    page.get_by_label("Messages a second").fill("50")
    page.get_by_role("dialog").get_by_role("button", name=re.compile("carefully")).click()


def test_a_bad_release_from_the_overview_to_an_empty_group(project, page):
    demo = start_demo(project, off=[SWITCH])
    page.goto(demo.link)
    demo.wait_for_release("1.7.1")
    page.get_by_role("switch", name="Bad release").click()

    finding = page.locator(".finding", has_text=f"New failure: ValueError in {RELEASE_TYPE}")
    expect(finding).to_contain_text(re.compile(r"[3-9]\d dead letters"), timeout=60_000)
    expect(page.locator("#charts")).to_have_attribute("data-history", re.compile('"name":"1.8.0"'))
    finding.get_by_role("link", name="Open the group").click()
    expect(page.locator("#in-common")).to_contain_text("100% have currency JPY, against")

    careful_retry(page)
    expect(page.locator(".operation")).to_contain_text("Stopped: the same error came back. 1 same error.")

    page.get_by_role("switch", name="Bad release").click()
    demo.wait_for_release("1.8.1")
    # The stopped trial has used its one retry, and the last of the old workers' failures have died.
    expect(page.locator("#navigation-queues li", has_text="billing").locator(".count")).to_have_text("0")
    careful_retry(page)
    expect(page.locator("#standing")).to_contain_text("No dead letters are left", timeout=60_000)
    expect(page.locator(".operation").first).to_contain_text(re.compile(r"\d\d succeeded\."))

    page.get_by_role("link", name="Activity").click()
    expect(page.locator(".operation")).to_contain_text(["succeeded", "the same error came back"])
    expect(page.locator("#entries [data-row]")).to_contain_text(["operator started the careful retry of"] * 2)
