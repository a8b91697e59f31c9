import os
import re

from playwright.sync_api import expect

from support.demo import FAILING_TYPE, start_demo
from support.servers import on_every_store


@on_every_store
def test_a_visitor_reads_a_failure_mends_its_cause_and_watches_the_retry_succeed(project, page):
    store = ["--bus", os.environ["BUSLENS_BUS"]] if "BUSLENS_BUS" in os.environ else []
    page.goto(start_demo(project, ["--port", 0, *store]).link)
    page.get_by_role("link", name="Dead letters").click()
    page.locator("[data-open]", has_text=FAILING_TYPE).last.click()

    expect(page.locator("#standing")).to_contain_text("Dead after 4 attempts")
    attempts = page.locator("#timeline .attempt > summary")
    expect(attempts).to_have_text([re.compile(f"Attempt {number}") for number in (1, 2, 3, 4)])
    expect(page.locator("#timeline .wait")).to_contain_text(["Queued", *["Backing off"] * 3, "Dead"])
    expect(page.locator("#attempt-4")).to_contain_text("transcribe_episode")
    expect(page.locator("#errors .error")).to_have_count(4)
    expect(page.locator("#error-4-1 .raised").first).to_contain_text("raise")
    expect(page.locator("#payload li", has_text="api_key")).to_contain_text("masked")
    assert "spk_" not in page.content()

    page.evaluate("window.neverReloaded = true")
    page.get_by_role("switch", name="EU speech outage").click()
    expect(page.get_by_role("switch", name="EU speech outage")).not_to_be_checked()
    page.get_by_role("button", name="Retry").click()

    expect(page.locator("#standing")).to_contain_text(re.compile("Succeeded in .*, on attempt 5"))
    expect(attempts.last.get_by_role("img", name="succeeded")).to_be_visible()
    expect(page.locator("#timeline")).to_contain_text("Retried by operator")
    expect(page.locator("#operators")).to_contain_text("Retried by operator")
    expect(page.locator("#flow")).to_contain_text("IndexTranscript")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    assert page.evaluate("window.neverReloaded")
