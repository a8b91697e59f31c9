import re

import pytest
from fastapi import FastAPI, Request
from starlette.applications import Starlette
from starlette.routing import Mount

from buslens.bus import ConfigurationError
from buslens.dashboard import Dashboard
from support.waiting import wait_until

TOKEN = "open-sesame-1234"


def stripping(prefix, app):
    """As a proxy does, which tells the application nothing."""

    async def proxy(scope, receive, send):
        if scope["type"] == "http":
            path = scope["path"].removeprefix(prefix) or "/"
            scope = {**scope, "path": path, "raw_path": path.encode()}
        await app(scope, receive, send)

    return proxy


def fastapi_with(path, app, name=None, **options):
    host = FastAPI(**options)
    host.mount(path, app, name=name)
    return host


PLACES = {
    "alone": lambda make: make(base_path="/ops/bus"),
    "as typed": lambda make: make(base_path=" ops/bus/ "),
    "stripping proxy": lambda make: stripping("/ops/bus", make(base_path="/ops/bus")),
    "mounted": lambda make: Starlette(routes=[Mount("/ops/bus", make())]),
    "mounted and told": lambda make: fastapi_with("/ops/bus", make(base_path="/ops/bus")),
    "named": lambda make: fastapi_with("/ops/bus", make(), name="bus"),
    "nested": lambda make: fastapi_with("/ops", fastapi_with("/bus", make(), name="bus"), name="ops"),
    "mounted behind a proxy": lambda make: stripping(
        "/ops", fastapi_with("/bus", make(base_path="/ops/bus"))
    ),
    "root path": lambda make: stripping("/ops", fastapi_with("/bus", make(), root_path="/ops")),
}


@pytest.mark.filterwarnings("ignore:The `root_path` parameter is deprecated")
@pytest.mark.parametrize("place", PLACES)
def test_everything_works_under_the_base_path(shop, serve, place):
    [message_id] = shop.dead()
    client = serve(
        PLACES[place](lambda **options: Dashboard(shop.bus, shop.collector, auth=TOKEN, **options))
    )
    assert client.get("/ops/bus/healthz").text == "ok"
    assert 'action="/ops/bus/sign-in"' in client.get("/ops/bus/").text

    signed_in = client.get(f"/ops/bus/?token={TOKEN}")
    assert signed_in.headers["location"] == "/ops/bus/"
    assert "Path=/ops/bus;" in signed_in.headers["set-cookie"]

    page = client.get("/ops/bus/dead-letters/")
    links = set(re.findall(r'(?:href|src)="([^"#]+)', page.text))
    assert f"/ops/bus/messages/{message_id}" in links
    assert any("/static/" in link for link in links)
    for link in links:
        assert link.startswith("/ops/bus/")
        assert client.get(link, follow_redirects=True).status_code == 200, link
    assert client.post(f"/ops/bus/api/dead-letters/{message_id}/retry").status_code == 200


def test_the_servers_root_path_joins_the_mount(shop, serve):
    client = serve(fastapi_with("/bus", Dashboard(shop.bus, shop.collector, auth=TOKEN)), root_path="/ops")
    assert client.get(f"/bus/messages?token={TOKEN}").headers["location"] == "/ops/bus/messages"


def test_the_base_path_needs_no_trailing_slash(shop, serve):
    client = serve(Dashboard(shop.bus, shop.collector, auth=TOKEN, base_path="/ops/bus"))
    assert client.get(f"/ops/bus?token={TOKEN}", follow_redirects=True).status_code == 200


def test_the_host_and_the_dashboard_share_only_what_the_host_gives(shop, serve):
    host = FastAPI()
    after = []

    @host.middleware("http")
    async def sign_in(request: Request, call_next):
        request.state.is_staff = True
        response = await call_next(request)
        after.append(dict(request.scope["state"]))
        return response

    host.mount("/bus", Dashboard(shop.bus, shop.collector, auth=lambda request: request.state.is_staff))
    assert serve(host).get("/bus/api/stats").status_code == 200
    assert after == [{"is_staff": True}]


def test_duties_start_without_a_lifespan(untraced_shop, serve):
    [message_id] = untraced_shop.dead()
    app = Dashboard(untraced_shop.bus, untraced_shop.collector, auth=lambda request: True)
    client = serve(fastapi_with("/bus", app), lifespan="off")
    [found] = wait_until(lambda: client.get("/bus/api/messages?q=declined").json()["items"])
    assert found["id"] == message_id


@pytest.mark.parametrize(
    "typed", ["https://ops.example/bus", "/a b", "/../x", "/bus?x=1", "/api", "/messages"]
)
def test_a_base_path_that_cannot_work_is_refused(shop, typed):
    with pytest.raises(ConfigurationError, match="base path"):
        Dashboard(shop.bus, shop.collector, auth=TOKEN, base_path=typed)
