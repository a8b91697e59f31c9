import html
import re
import sqlite3
from contextlib import closing, suppress

import pytest
from starlette.testclient import TestClient

from buslens.bus import Chain
from buslens.collector import Collector
from buslens.dashboard import Dashboard, Switch
from buslens.dashboard.pages.wording import relative_time
from buslens.operations.wording import compact_count
from support.depot import TOKEN, ShipOrder


@pytest.fixture
def turned():
    return []


@pytest.fixture
def client(depot, turned):
    switch = Switch("outage", "Carrier outage", "Shipping fails.", lambda: True, turned.append)
    return TestClient(depot.dashboard(switches=[switch]), headers={"Authorization": f"Bearer {TOKEN}"})


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


@pytest.mark.parametrize("path", ["/messages", "/dead-letters"])
def test_older_pages_show_every_row_once(depot, client, path):
    depot.error = ConnectionError()
    sent = [envelope.id for envelope in depot.bus.dispatch_many([ShipOrder(order) for order in range(120)])]
    depot.work()
    seen, links = [], [path]
    while links:
        page = client.get(html.unescape(links[0])).text
        seen += re.findall(r'href="/messages/(\w+)" data-open', page)
        links = re.findall(r'href="([^"]+)" rel="next"', page)
    assert sorted(seen) == sorted(sent)


def test_a_pasted_id_opens_its_message(depot, client):
    message_id = depot.dispatch()
    assert (
        client.get("/messages", params={"q": f" {message_id.upper()} "}).url.path == f"/messages/{message_id}"
    )


def test_every_name_on_a_message_links_to_a_search_that_finds_it(depot, client):
    [dead] = depot.dead_letters()
    page = client.get(f"/messages/{dead}").text
    searches = set(re.findall(r'href="(/messages\?q=(\w+):[^"]+)"', page))
    assert {field for _, field in searches} == {"type", "queue", "worker", "handler", "error"}
    for link, field in searches:
        assert f'id="message-{dead}"' in client.get(html.unescape(link)).text, field


def test_a_payload_is_exact_masked_and_bounded(depot, client):
    details = {"big": 2**63 + 1, "password": "hunter2", "many": list(range(3000)), "last": "still here"}
    answer = client.get(f"/messages/{depot.dispatch(details=details)}")
    text = text_of(answer)
    assert "big 9223372036854775809" in text
    assert "password masked" in text
    assert "2,900 more" in text
    assert "still here" in text
    assert "hunter2" not in answer.text


def test_an_error_shows_its_causes_and_members(depot, client):
    group = ExceptionGroup("two carriers refused", [KeyError("north"), TimeoutError("south \udc80")])
    group.__cause__ = OSError("no route")
    [dead] = depot.dead_letters(error=group)
    text = text_of(client.get(f"/messages/{dead}"))
    for part in (
        "Exception 1 of 2 KeyError",
        "Exception 2 of 2 TimeoutError south",
        "Caused by OSError no route",
    ):
        assert text.count(part) == 2
    assert "raise self.error" in text


def test_a_delay_beyond_any_calendar_still_makes_a_page(depot, client):
    assert "Delayed" in text_of(client.get(f"/messages/{depot.dispatch(delay=1e13)}"))


def test_a_source_that_is_out_of_reach_is_named(depot, tmp_path):
    [dead] = depot.dead_letters()
    (tmp_path / "garbage.db").write_text("not a database" * 100)
    broken = Collector(str(tmp_path / "garbage.db"))
    dashboard = Dashboard(depot.bus, broken, auth=lambda request: True)
    [sentence] = dashboard.operations.stats().missing
    for path in ("/dead-letters", f"/messages/{dead}"):
        text = text_of(TestClient(dashboard).get(path))
        assert sentence in text
        assert "The carrier did not answer" in text
    broken.close()


@pytest.mark.parametrize(
    ("path", "status", "explanation"),
    [
        ("/messages?state=asleep", 400, "'asleep' is not a state"),
        ("/messages?cursor=nonsense", 400, "cursor"),
        ("/dead-letters?cursor=nonsense", 400, "is not a cursor"),
        ("/messages/0123", 404, "No message has this id"),
        ("/nowhere", 404, "no page at this address"),
    ],
)
def test_a_wrong_url_is_explained(client, path, status, explanation):
    answer = client.get(path)
    assert answer.status_code == status
    assert explanation in text_of(answer)


@pytest.mark.parametrize(
    ("path", "form", "status", "explanation"),
    [
        ("/dead-letters/retry", {}, 400, "from 1 to 50"),
        ("/dead-letters/retry", {"letters": "abc"}, 400, "ID:DEATH"),
        ("/dead-letters/remove", {"letters": "abc:1"}, 404, "No message has the id"),
        ("/dead-letters/remove", {"letters": "abc:1 def:1"}, 409, "Nothing changed"),
        ("/dead-letters/restore", {"id": "abc"}, 404, "No message has the id"),
        ("/switches/outage", {"on": "maybe"}, 400, "on=true or on=false"),
        ("/switches/other", {"on": "true"}, 404, "no switch called 'other'"),
    ],
)
def test_a_wrong_action_is_explained_in_a_toast(client, turned, path, form, status, explanation):
    answer = client.post(path, data=form, headers={"HX-Request": "true"})
    assert (answer.status_code, answer.headers["HX-Retarget"]) == (status, "#toasts")
    assert explanation in text_of(answer)
    assert turned == []


def test_a_selection_skips_what_has_moved_on(depot, client):
    first, second = depot.dead_letters(2)
    answer = client.post("/dead-letters/retry", data={"letters": [f"{first}:1", f"{second}:7"]})
    assert "Retried 1 message. Skipped 1" in text_of(answer)
    assert (depot.state_of(first), depot.state_of(second)) == ("queued", "dead")


def test_counts_and_times_are_humane():
    counts = (0, 999, 1000, 14_321, 999_600, 2_500_000_000)
    assert [compact_count(count) for count in counts] == ["0", "999", "1k", "14.3k", "1M", "2.5B"]
    times = [relative_time(at, now=0) for at in (-0.2, -59.9, -7300, 240)]
    assert times == ["just now", "59 s ago", "2 h ago", "in 4 min"]


def test_the_overview_folds_no_fault_away(depot, client):
    for error in (KeyError, OSError, ValueError, TypeError, IndexError):
        depot.dead_letters(error=error())
    depot.dispatch()
    page = client.get("/")
    assert "6 things need you" in text_of(page)
    assert "no live worker" in page.text.partition('id="attention"')[2].partition("<details")[0]


def test_a_rolled_back_chain_counts_the_steps_that_were_never_stored(depot, client):
    with closing(sqlite3.connect("app.db")) as database, suppress(KeyError), depot.bus.transaction(database):
        depot.bus.dispatch(Chain(*map(ShipOrder, range(3))))
        raise KeyError
    depot.collector.flush()
    assert "ShipOrder 2 more steps, not reached" in text_of(client.get("/chains"))
