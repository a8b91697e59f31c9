import pytest

from buslens.dashboard import Dashboard
from support.servers import on_stores
from support.shop import MARKER, Charge, Ship


@pytest.fixture
def api(shop, serve):
    client = serve(Dashboard(shop.bus, shop.collector, auth="a-token-for-tests"))
    client.headers["Authorization"] = "bearer a-token-for-tests"
    return client


def test_the_list_pages_newest_first(shop, api):
    ids = [shop.dispatch(Ship(order)) for order in range(3)]
    first = api.get("/api/messages?q=&cursor=&limit=2").json()
    second = api.get("/api/messages", params={"cursor": first["next"], "limit": 2}).json()
    assert [item["id"] for item in first["items"] + second["items"]] == ids[::-1]
    assert second["next"] is None
    assert {"type": "support.shop.Ship", "queue": "shipping", "state": "queued"}.items() <= first["items"][
        0
    ].items()


def test_fail_retry_succeed(shop, api):
    [message_id] = shop.dead()
    assert [item["id"] for item in api.get("/api/dead-letters").json()["items"]] == [message_id]
    shop.broken = False
    retried = api.post(f"/api/dead-letters/{message_id.upper()}/retry")
    assert (retried.status_code, retried.json()) == (200, {"id": message_id, "state": "queued"})
    assert api.post(f"/api/dead-letters/{message_id}/retry").status_code == 409
    shop.work()
    assert api.post(f"/api/dead-letters/{message_id}/retry").status_code == 409

    message = api.get(f"/api/messages/{message_id}").json()
    assert (message["id"], message["state"], message["payload"]["order"]) == (message_id, "succeeded", 0)
    assert [attempt["error"] and attempt["error"]["type"] for attempt in message["attempts"]] == [
        "ValueError",
        None,
    ]
    assert "operator_retried" in [event["kind"] for event in message["events"]]


def test_a_stale_death_conflicts(shop, api):
    [message_id] = shop.dead()
    url = f"/api/dead-letters/{message_id}"
    assert api.post(f"{url}/retry", json={"death": 1}).status_code == 200
    shop.work()
    assert api.post(f"{url}/retry", json={"death": 1}).status_code == 409
    assert api.post(f"{url}/remove?death=1").status_code == 409
    assert api.post(f"{url}/remove?death=2").status_code == 200
    assert api.get("/api/stats").json()["states"]["dead"] == 0
    assert api.post(f"{url}/restore").status_code == 200
    assert api.get("/api/stats").json()["states"]["dead"] == 1


def test_restoring_answers_with_the_state_that_the_message_is_back_in(shop, api):
    [dead] = shop.dead()
    waiting = shop.dispatch(Charge(2))
    api.post(f"/api/dead-letters/{dead}/remove")
    api.post(f"/api/messages/{waiting}/cancel")
    states = [api.post(f"/api/dead-letters/{each}/restore").json()["state"] for each in (dead, waiting)]
    assert states == ["dead", "queued"]


def test_actions_on_many(shop, api):
    first, second = shop.dead(2, note="overdraft")
    shop.dead(3, note="expired")

    def post(action, **chosen):
        outcome = api.post(f"/api/dead-letters/{action}", json=chosen).json()
        return outcome["moved"], outcome["skipped"]

    assert post("remove", deaths={first: 1, second: 2}) == (1, 1)
    assert post("restore", ids=[first, second, "unheard-of"]) == (1, 2)
    assert post("remove", ids=[]) == (0, 0)
    assert post("retry", query="overdraft") == (2, 0)
    assert post("retry", all=True) == (3, 0)


def test_bad_requests_get_a_json_error_that_names_the_cause(shop, api):
    [message_id] = shop.dead()
    retry = f"/api/dead-letters/{message_id}/retry"
    for method, url, body, status, cause in [
        ("GET", "/api/messages?limit=many", None, 400, "limit"),
        ("GET", "/api/messages?limit=0", None, 400, "1 to 1000"),
        ("GET", "/api/dead-letters?limit=1001", None, 400, "1 to 1000"),
        ("GET", "/api/messages?state=dead", None, 400, "cursor, limit, q"),
        ("GET", "/api/messages?q=state:daed", None, 400, "daed"),
        ("GET", "/api/messages?cursor=!", None, 400, "cursor"),
        ("GET", "/api/dead-letters?cursor=!", None, 400, "cursor"),
        ("GET", "/api/messages/%00%ff", None, 404, "No message"),
        ("GET", "/api/nothing", None, 404, "Not Found"),
        ("DELETE", "/api/messages", None, 405, "Not Allowed"),
        ("POST", "/api/dead-letters/ffff/retry", None, 404, "No message"),
        ("POST", retry, "death=1", 400, "JSON object"),
        ("POST", retry, "[" * 100_000, 400, "JSON object"),
        ("POST", retry, '{"daeth": 1}', 400, "daeth"),
        ("POST", retry, '{"death": 0}', 400, "death"),
        ("POST", "/api/dead-letters/remove", None, 400, "exactly one"),
        ("POST", "/api/dead-letters/remove", '{"all": true, "query": "x"}', 400, "exactly one"),
        ("POST", "/api/dead-letters/remove", '{"query": " "}', 400, "empty"),
        ("POST", "/api/dead-letters/remove?query=&all=true", None, 400, "exactly one"),
    ]:
        response = api.request(method, url, content=body)
        assert response.status_code == status, (url, body, response.text)
        assert cause in response.json()["error"], (url, body)
    assert shop.state(message_id) == "dead"


def test_large_integers_are_exact(shop, untraced_shop, api):
    for order in (2**53 + 1, 10**30 + 1):
        for application in (shop, untraced_shop):
            assert (
                api.get(f"/api/messages/{application.dispatch(Ship(order))}").json()["payload"]["order"]
                == order
            )


@pytest.mark.parametrize("application", ["shop", "untraced_shop"])
def test_no_answer_holds_a_secret(application, request, api):
    shop = request.getfixturevalue(application)
    ids = [*shop.dead(note=f"https://user:{MARKER}@bank.example"), shop.dispatch(Charge(2))]
    assert all(MARKER.encode() in row.body for row in shop.bus.store.rows(bodies=True))
    for path in ["/messages", "/dead-letters", *(f"/messages/{each}" for each in ids)]:
        for response in (api.get(path), api.get(f"/api{path}")):
            assert response.status_code == 200
            assert MARKER not in response.text
    assert "[redacted]" in api.get("/api/dead-letters").text


@on_stores("sqlite")
def test_an_answer_that_is_empty_for_want_of_a_source_is_an_error(shop, api):
    [message_id] = shop.dead()
    shop.damage("traces")
    assert api.get("/api/messages?q=declined").status_code == 503
    letters = api.get("/api/dead-letters").json()
    assert (letters["total"], len(letters["missing"])) == (1, 1)
    shop.damage("bus")
    assert api.get("/api/dead-letters").status_code == api.get("/api/stats").status_code == 503
    assert api.post(f"/api/dead-letters/{message_id}/retry").status_code == 503
