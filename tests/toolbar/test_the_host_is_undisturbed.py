import asyncio
import contextlib
import gzip
import re
import threading

import pytest
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, HTMLResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient

from buslens.bus import ConfigurationError
from buslens.collector import Collector
from buslens.dashboard import Dashboard, Toolbar
from support.site import PAGE, Greet, payloads_in, profile_of
from support.waiting import wait_until

BAR = re.compile(rb"<script defer [^>]*></script>")
asgi_only = pytest.mark.parametrize("site", ["asgi"], indirect=True)


def test_a_gzipped_page_gains_the_bar_and_stays_gzipped(site):
    response = site.serve(lambda path: (gzip.compress(PAGE), 200, {"content-encoding": "gzip"})).get("/")
    assert BAR.subn(b"", response.content) == (PAGE, 1)
    assert response.headers["content-encoding"] == "gzip"
    assert int(response.headers["content-length"]) == response.num_bytes_downloaded


def test_damaged_gzip_is_passed_on_as_it_is(site):
    damaged = gzip.compress(PAGE)[:-9]
    with site.serve(lambda path: (damaged, 200, {"content-encoding": "gzip"})).stream("GET", "/") as response:
        assert b"".join(response.iter_raw()) == damaged


def test_a_page_gains_one_script_and_the_right_length(site):
    client = site.serve(lambda path: (PAGE, 200, {"etag": '"a"'}))
    response = client.get("/")
    assert BAR.subn(b"", response.content) == (PAGE, 1)
    assert int(response.headers["content-length"]) == len(response.content)
    assert "etag" not in response.headers
    assert "javascript" in client.get(re.search(r'src="(.*?)"', response.text)[1]).headers["content-type"]


@pytest.mark.parametrize(
    ("method", "asked", "body", "status", "headers"),
    [
        pytest.param(
            "GET", {}, gzip.compress(b"<li>"), 200, {"content-encoding": "gzip"}, id="gzip-fragment"
        ),
        pytest.param("GET", {}, PAGE, 200, {"content-encoding": "compress"}, id="other-encoding"),
        pytest.param("HEAD", {}, PAGE, 200, {}, id="head"),
        pytest.param("GET", {}, b"", 304, {"etag": '"a"'}, id="not-modified"),
        pytest.param("GET", {}, PAGE, 206, {"content-range": "bytes 0-87/900"}, id="range"),
        pytest.param("GET", {}, PAGE, 200, {"content-disposition": "attachment"}, id="download"),
        pytest.param("GET", {}, PAGE, 200, {"content-type": "application/json"}, id="json"),
        pytest.param("GET", {}, b"<li>tea</li>", 200, {}, id="fragment"),
        pytest.param("GET", {"HX-Request": "true"}, PAGE, 200, {}, id="htmx"),
        pytest.param("GET", {"Sec-Fetch-Dest": "iframe"}, PAGE, 200, {}, id="frame"),
        pytest.param("GET", {}, PAGE.decode().encode("utf-16"), 200, {}, id="utf-16"),
        pytest.param("GET", {}, PAGE, 200, {"content-security-policy": "script-src 'none'"}, id="no-scripts"),
    ],
)
def test_anything_else_only_gains_the_profile_headers(site, method, asked, body, status, headers):
    bare, wrapped = (
        site.serve(lambda path: (body, status, headers), enabled=enabled).request(method, "/", headers=asked)
        for enabled in (False, True)
    )
    assert (wrapped.status_code, wrapped.content) == (status, bare.content)
    changed = {name for name, _ in set(wrapped.headers.items()) ^ set(bare.headers.items())}
    assert changed - {"date"} == {"x-buslens-profile", "server-timing"}


def test_a_stream_arrives_while_it_is_still_being_made(site):
    seen = threading.Event()

    def chunks():
        yield PAGE
        assert seen.wait(30)
        yield b"more"

    with site.serve(lambda path: chunks()).stream("GET", "/") as response:
        arriving = response.iter_bytes()
        assert next(arriving) == PAGE
        seen.set()
        assert b"".join(arriving) == b"more"


def test_an_html_file_is_sent_as_it_is(site, tmp_path):
    from flask import Flask, send_file

    (path := tmp_path / "page.html").write_bytes(PAGE)
    if site.kind == "asgi":
        app = FileResponse(path)
    else:
        (app := Flask(__name__)).get("/")(lambda: send_file(path))
    assert site.host(site.wrap(app)).get("/").content == PAGE


def test_disabled_it_is_the_application_itself(site):
    app = site.app(lambda path: None)
    assert site.wrap(app, enabled=False) is app
    assert site.bus.instruments == []


@pytest.mark.parametrize(
    "headers",
    [{"X-Forwarded-For": "203.0.113.9"}, {"Forwarded": "for=203.0.113.9"}, {"Host": "shop.example"}],
)
def test_only_direct_loopback_clients_are_served(site, headers):
    client = site.serve(lambda path: None)
    for path in ("/", "/_buslens/requests", "/_buslens/api/messages"):
        response = client.get(path, headers=headers)
        assert response.content == PAGE
        assert "x-buslens-profile" not in response.headers


def test_an_allow_function_decides_and_one_that_raises_refuses(site):
    client = site.serve(lambda path: None, allow=lambda visit: visit.headers["x-team"] == "core")
    assert BAR.search(client.get("/", headers={"X-Team": "core", "Host": "shop.example"}).content)
    assert client.get("/", headers={"X-Team": "other"}).content == client.get("/").content == PAGE


def test_another_site_cannot_press_its_buttons(site):
    elsewhere = {"Origin": "https://other.example", "Sec-Fetch-Site": "cross-site"}
    client = site.serve(lambda path: None)
    assert client.post("/_buslens/api/pause?queue=shipping", headers=elsewhere).status_code == 403


def test_mistakes_in_setting_up_are_named(site):
    with pytest.raises(ConfigurationError, match="True or False"):
        site.wrap(None, enabled="false")
    with pytest.raises(ConfigurationError, match="attached"):
        Toolbar(None, Collector(), enabled=True)


def test_with_traces_that_cannot_be_written_the_page_is_still_served(site, tmp_path):
    (tmp_path / ".buslens").mkdir(exist_ok=True)
    (tmp_path / ".buslens/traces.db").write_text("not a database" * 100)
    client = site.serve(lambda path: site.bus.dispatch(Greet("a")).result["greeting"].encode())
    assert [client.get("/").text for _ in range(3)] == ["Hello, a"] * 3


@asgi_only
def test_lifespan_and_websockets_pass_through(site):
    lived = []

    @contextlib.asynccontextmanager
    async def lifespan(app):
        lived.append("started")
        yield {"greeting": "hello "}
        lived.append("ended")

    async def echo(socket):
        await socket.accept()
        await socket.send_text(socket.state.greeting + await socket.receive_text())
        await socket.close()

    app = site.wrap(
        Starlette(routes=[WebSocketRoute("/", echo)], lifespan=lifespan), allow=lambda visit: True
    )
    with TestClient(app) as client, client.websocket_connect("/") as socket:
        socket.send_text("you")
        assert socket.receive_text() == "hello you"
    assert lived == ["started", "ended"]


@asgi_only
def test_a_background_task_runs_after_the_response_and_joins_its_profile(site):
    answered = threading.Event()

    async def later():
        await asyncio.to_thread(answered.wait, 30)
        await site.bus.dispatch_async(Greet("later"))

    route = Route("/", lambda request: HTMLResponse(PAGE, background=BackgroundTask(later)))
    client = site.host(site.wrap(Starlette(routes=[route])))
    response = client.get("/", headers={"Connection": "close"})
    assert profile_of(client, response)["totals"]["messages"] == 0
    answered.set()
    [payload] = wait_until(lambda: payloads_in(profile_of(client, response)["items"][0]))
    assert payload["name"] == "later"


@asgi_only
def test_a_mounted_dashboard_gets_no_bar_and_is_not_listed(site, bus):
    app = Starlette(routes=[Route("/", lambda request: HTMLResponse(PAGE))])
    app.mount("/ops", Dashboard(bus, site.collector, auth=lambda request: True))
    client = site.host(site.wrap(app))
    assert "toolbar.js" not in client.get("/ops/").raise_for_status().text
    assert "toolbar.js" in client.get("/").text
    site.collector.flush()
    listed = client.get("/_buslens/api/requests").json()["items"]
    assert [each["record"]["target"] for each in listed] == ["/"]
