import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.routing import Mount

from buslens.bus import ConfigurationError
from buslens.dashboard import Dashboard, Switch, Viewer

TOKEN = "open-sesame-1234"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def dashboard(shop, **options):
    return Dashboard(shop.bus, shop.collector, **{"auth": TOKEN} | options)


def every_request(app, message_id):
    """A method and a path for each thing that the router can serve."""
    for route in app.router.routes:
        if isinstance(route, Mount):
            yield "GET", f"{route.path}/anything.css"
        else:
            yield from ((method, re.sub(r"{.*?}", message_id, route.path)) for method in route.methods)


@pytest.mark.parametrize("auth", [TOKEN, lambda request: False])
def test_every_route_refuses_a_caller_without_credentials(shop, serve, auth):
    [message_id] = shop.dead()
    app = dashboard(shop, auth=auth)
    client = serve(app)
    requests = [*every_request(app, message_id), ("GET", "/no-such-page"), ("POST", "/healthz"), ("PUT", "/")]
    assert len(requests) > 25
    for headers in (
        {},
        {"Authorization": "Bearer wrong"},
        {"Authorization": TOKEN},
        {"Authorization": "Bearer"},
    ):
        for method, path in requests:
            response = client.request(method, path, headers=headers)
            assert response.status_code == 401, (method, path)
            assert "Charge" not in response.text
    assert shop.state(message_id) == "dead"
    assert client.get("/healthz").text == "ok"


@pytest.mark.parametrize(
    ("options", "headers"),
    [
        ({"read_only": True}, {}),
        ({"auth": lambda request: Viewer("guest", read_only=True)}, {}),
        ({"auth": lambda request: Viewer("admin"), "read_only": True}, {}),
        ({}, {"Sec-Fetch-Site": "cross-site"}),
        ({}, {"Sec-Fetch-Site": "same-site"}),
        ({}, {"Origin": "http://127.0.0.1:1"}),
        ({}, {"Origin": "null"}),
    ],
)
def test_every_write_refuses_a_read_only_or_cross_site_caller(shop, serve, options, headers):
    [message_id] = shop.dead()
    turned = []
    app = dashboard(shop, switches=[Switch(message_id, "Fault", "", lambda: True, turned.append)], **options)
    client = serve(app)
    writes = [request for request in every_request(app, message_id) if request[0] not in ("GET", "HEAD")]
    assert len(writes) >= 10
    for method, path in writes:
        assert client.request(method, path, headers=BEARER | headers).status_code == 403, path
    assert client.get("/api/dead-letters", headers=BEARER | headers).json()["total"] == 1
    assert turned == []


def test_a_write_from_its_own_origin_passes(shop, serve):
    client = serve(dashboard(shop))
    own = [
        {"Sec-Fetch-Site": "same-origin"},
        {"Origin": str(client.base_url).rstrip("/")},
        {"Origin": "http://ops.example", "X-Forwarded-Host": "ops.example"},
    ]
    for message_id, headers in zip(shop.dead(3), own, strict=True):
        url = f"/api/dead-letters/{message_id}/retry"
        assert client.get(url, headers=BEARER | headers).status_code == 405
        assert client.post(url, headers=BEARER | headers).status_code == 200


def test_the_links_token_is_swapped_for_a_cookie_and_leaves_the_url(shop, serve):
    client = serve(dashboard(shop))
    response = client.get(f"/messages?q=state:dead&token={TOKEN}")
    assert (response.status_code, response.headers["location"]) == (303, "/messages?q=state%3Adead")
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "Secure" not in cookie
    assert TOKEN not in cookie
    assert client.get("/messages").status_code == client.get("/api/stats").status_code == 200
    assert (
        "Secure"
        in client.get(f"/?token={TOKEN}", headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]
    )


def test_two_dashboards_on_one_host_keep_their_own_cookies(shop, serve):
    first, second = serve(dashboard(shop)), serve(dashboard(shop, auth="another-token-for-tests"))
    first.get(f"/?token={TOKEN}")
    assert first.get(f"{second.base_url}/api/stats").status_code == 401
    first.get(f"{second.base_url}/?token=another-token-for-tests")
    assert first.get(f"{second.base_url}/api/stats").status_code == first.get("/api/stats").status_code == 200


def test_the_form_signs_in_and_returns_to_the_page_that_was_asked_for(shop, serve):
    client = serve(dashboard(shop))
    refused = client.get("/dead-letters?token=wrong")
    assert refused.status_code == 401
    assert 'name="then" type="hidden" value="/dead-letters"' in refused.text
    for wrong in ("wrong", "", "señal"):
        again = client.post("/sign-in", data={"token": wrong, "then": "/dead-letters"})
        assert (again.status_code, "not right" in again.text) == (401, True)
    assert (
        client.post("/sign-in", data={"token": TOKEN}, headers={"Sec-Fetch-Site": "cross-site"}).status_code
        == 403
    )
    assert not client.cookies
    accepted = client.post("/sign-in", data={"token": f" {TOKEN}\n", "then": "/dead-letters"})
    assert accepted.headers["location"] == "/dead-letters"
    assert client.get("/dead-letters").status_code == 200


@pytest.mark.parametrize(
    "then", ["//other.example", "https://other.example", "/\\other.example", "/\t/other.example"]
)
def test_signing_in_never_leads_off_the_site(shop, serve, then):
    location = (
        serve(dashboard(shop)).post("/sign-in", data={"token": TOKEN, "then": then}).headers["location"]
    )
    assert re.fullmatch(r"/[^/\\\s]\S*", location)


async def async_auth(request):
    await asyncio.sleep(0)
    return sync_auth(request)


def sync_auth(request):
    return "x-user" in request.headers and Viewer(request.headers["x-user"])


@pytest.mark.parametrize("auth", [sync_auth, async_auth, lambda request: async_auth(request)])
def test_a_function_names_the_viewer(shop, serve, auth):
    [message_id] = shop.dead()
    client = serve(dashboard(shop, auth=auth))
    refused = client.get("/")
    assert (refused.status_code, "<form" in refused.text) == (401, False)
    client.post(f"/api/dead-letters/{message_id}/retry", headers={"X-User": "night-shift"})
    assert shop.operations.message(message_id).events[-1].detail["actor"] == "night-shift"


def forbid(request):
    raise HTTPException(403, "Staff only.")


@pytest.mark.parametrize(
    ("auth", "status"),
    [
        (lambda request: RedirectResponse("/login"), 307),
        (forbid, 403),
        (lambda request: None, 401),
        (lambda request: "any header's text", 500),
        (lambda request: 1 / 0, 500),
    ],
)
def test_nothing_but_true_or_a_viewer_lets_a_request_in(shop, serve, auth, status):
    client = serve(dashboard(shop, auth=auth))
    closing = {"Connection": "close"}
    assert [client.get(path, headers=closing).status_code for path in ("/", "/api/stats")] == [status, status]


@pytest.mark.parametrize("auth", [None, "", "  ", True, b"token", "señal" * 4])
def test_auth_is_required(shop, auth):
    with pytest.raises(ConfigurationError, match="token"):
        dashboard(shop, auth=auth)


@pytest.mark.parametrize(("token", "from_afar"), [("hunter2", 403), ("abc" * 20, 403), (TOKEN, 200)])
def test_a_token_that_could_be_guessed_opens_only_to_this_machine(shop, serve, token, from_afar):
    client, bearer = serve(dashboard(shop, auth=token)), {"Authorization": f"Bearer {token}"}
    assert client.get("/api/stats", headers=bearer).status_code == 200
    lists = ("192.0.2.7", "192.0.2.7, 127.0.0.1", "127.0.0.1, 192.0.2.7", "192.0.2.7:4711", "unknown")
    others = ({"X-Real-IP": "192.0.2.7"}, {"Forwarded": "for=192.0.2.7"})
    for proxied in (*({"X-Forwarded-For": each} for each in lists), *others):
        for path in ("/api/stats", "/"):
            answer = client.get(path, headers=bearer | proxied)
            assert (answer.status_code, "could be guessed" in answer.text) == (from_afar, from_afar == 403)


def test_a_short_ingest_token_is_refused(shop):
    with pytest.raises(ConfigurationError, match="ingest token could be guessed"):
        dashboard(shop, ingest_token="hunter2")


def test_bodies_are_limited(shop, serve):
    client = serve(dashboard(shop))
    large = b" " * (1024 * 1024 + 1)
    for content in (large, iter([large])):
        response = client.post("/api/dead-letters/retry", content=content, headers=BEARER)
        assert (response.status_code, list(response.json())) == (413, ["error"])
    assert client.post("/sign-in", data={"token": "x" * 20_000}).status_code == 413


def test_every_answer_has_the_protective_headers(shop, serve):
    client = serve(dashboard(shop))
    paths = ("/messages", "/api/stats", "/nowhere", "/healthz")
    for response in [client.get("/"), *(client.get(path, headers=BEARER) for path in paths)]:
        policy = response.headers["content-security-policy"]
        assert "default-src 'self'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["cache-control"] == "no-store"


@pytest.mark.parametrize("path", ["/api/dead-letters", "/dead-letters"])
def test_a_slow_store_does_not_hold_up_other_requests(shop, serve, monkeypatch, path):
    reading, release = threading.Event(), threading.Event()
    rows = shop.bus.store.rows

    def slow_rows(**filters):
        if not threading.current_thread().name.startswith("buslens"):
            reading.set()
            release.wait()
        return rows(**filters)

    monkeypatch.setattr(shop.bus.store, "rows", slow_rows)
    client = serve(dashboard(shop))
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(httpx2.get, f"{client.base_url}{path}", headers=BEARER, trust_env=False)
        try:
            assert reading.wait(30)
            assert client.get("/healthz").text == "ok"
        finally:
            release.set()
    assert slow.result().status_code == 200
