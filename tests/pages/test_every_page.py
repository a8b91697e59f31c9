import shutil
from pathlib import Path

import pytest

from support.servers import on_stores
from support.serving import served
from support.workshop import LISTS, MARKUP, fill

APIS = [
    "/api/overview",
    "/api/chains",
    "/api/limits",
    "/api/workers",
    "/api/activity",
    "/api/dead-letters/groups",
]


@pytest.fixture
def client(depot):
    with served(depot.dashboard(auth=lambda request: True)) as client:
        yield client


def test_markup_in_any_name_shows_as_text(depot, client):
    pages = {path: client.get(path) for path in fill(depot)}
    assert [path for path, page in pages.items() if page.status_code != 200 or MARKUP in page.text] == []
    assert [path for path, page in pages.items() if "&lt;img src=x" not in page.text] == ["/workers"]
    assert {client.get(path).status_code for path in APIS} == {200}


def test_an_empty_page_says_what_to_do_next(client):
    for path in LISTS:
        assert 'id="empty"' in client.get(path).text or 'id="welcome"' in client.get(path).text, path


@pytest.mark.parametrize(
    ("broken", "sentence"),
    [("bus", "The store cannot be reached"), ("traces", "The traces cannot be reached")],
)
@on_stores("sqlite")
def test_pages_stay_up_and_say_what_is_missing(depot, client, broken, sentence):
    paths = fill(depot)
    depot.collector.close()
    depot.bus.close()
    for file in Path(".buslens").glob(f"{broken}.db*"):
        file.unlink()
    shutil.copy(__file__, f".buslens/{broken}.db")
    for path in paths:
        answer = client.get(path)
        assert answer.status_code in ((200,) if path in LISTS else (200, 503)), path
        assert (sentence if answer.status_code == 200 else "Cannot use the") in answer.text, path
    assert {client.get(path).status_code for path in [*APIS, "/metrics"]} <= {200, 503}
    assert "ValueError" in client.get("/dead-letters").text


@pytest.mark.parametrize(
    ("path", "status", "explanation"),
    [
        ("/?period=forever", 400, "is not a period"),
        ("/?order=colour", 400, "ordered by"),
        ("/chains?state=stuck", 400, "not a state of a chain"),
        ("/chains/abc", 404, "No chain has"),
        ("/chains/abc?step=x", 400, "number of a step"),
        ("/limits?limit=nope", 400, "There is no limit"),
        ("/dead-letters?q=state:daed", 400, "Did you mean"),
        ("/dead-letters/groups/xyz", 400, "12 hex digits"),
        ("/dead-letters/groups/0123456789ab", 404, "No failure group"),
        ("/activity?cursor=x", 400, "not a cursor"),
        ("/messages/abc/edit", 404, "No message has"),
    ],
)
def test_a_wrong_url_is_explained(client, path, status, explanation):
    answer = client.get(path)
    assert (answer.status_code, explanation in answer.text) == (status, True)


def test_the_api_can_do_what_the_buttons_do(depot, client):
    *_, group = fill(depot)
    dead = client.get("/api/dead-letters?q=type:ShipOrder").json()["items"][0]["id"]
    for path, body, answer in [
        (f"{group}/note", {"text": "Seen"}, '"text":"Seen"'),
        (f"/dead-letters/{dead}/edit", {"payload": '{"order": 7}', "reason": "Why"}, '"retried":true'),
        ("/dead-letters/careful-retry", {"group": group[-12:], "pace": 2}, '"waiting":1'),
        ("/messages/cancel", {"type": "Notify", "dry_run": True}, '"total":2'),
        ("/pause", {"queue": "shipping"}, '"paused":true'),
        ("/resume", {"type": "notify"}, '"paused":false'),
    ]:
        assert answer in client.post(f"/api{path}", json=body).text, path
    [careful, *_] = client.get("/api/activity").json()["operations"]
    assert client.post(f"/api/activity/{careful['id']}/pause").json()["status"] == "paused"
    assert client.post(f"/api/activity/{careful['id']}/undo").status_code == 409
