import re

from playwright.sync_api import expect

from support.demo import wait_for_link
from support.partner import partner

__all__ = ["partner"]

APP = """
    import os
    from dataclasses import dataclass
    from buslens.bus import Bus, Retry
    from buslens.collector import Collector

    bus = Bus(transports={"partner": os.environ["BROKER"]})
    Collector().attach(bus)

    @bus.message(name="shop.Order")
    @dataclass
    class Order:
        number: int

    bus.route(Order, transport="partner", retry=Retry(max_retries=1, delay=0))

    @bus.handler
    def ship(message: Order):
        if not os.path.exists("mended"):
            raise ConnectionError("The carrier did not answer")
"""


def test_another_programs_message_fails_and_is_retried_from_its_page(project, partner, page):
    project.write(APP)
    partner.declare()
    partner.publish(b'{"number": 41}', type="shop.Order")
    project.start("worker", "app:bus", env={"BROKER": partner.url})
    url, token = wait_for_link(project.start("dashboard", "--port", 0))
    page.goto(f"{url}/messages?q=carrier&token={token}")
    page.locator("[data-open]", has_text="Order").last.click()
    expect(page.locator("#standing")).to_contain_text("Dead after 2 attempts")
    expect(page.locator("#payload")).to_contain_text("41")

    (project.folder / "mended").touch()
    page.get_by_role("button", name="Retry", exact=True).click()
    expect(page.locator("#standing")).to_contain_text(re.compile("Succeeded in .*, on attempt 3"))
    assert partner.take_all() == []
    page.close()
