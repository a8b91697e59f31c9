"""One small site, as an ASGI and as a WSGI application, on real servers."""

import contextlib
import threading
import time
from dataclasses import dataclass

import httpx2
import pytest
from flask import Flask, request
from flask import Response as FlaskResponse
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from werkzeug.serving import make_server

from buslens.bus import Bus
from buslens.collector import Collector
from buslens.dashboard import Toolbar, WSGIToolbar
from support.serving import served

PAGE = "<!doctype html><html><head><title>Café</title></head><body><h1>Café</h1></body></html>".encode()


@dataclass(frozen=True)
class Greet:
    name: str
    seconds: float = 0


@dataclass(frozen=True)
class Count:
    number: int


@dataclass(frozen=True)
class Ship:
    order: int


def profile_of(client, response):
    """The requests behind a response, as the JSON API gives them."""
    found = client.get(response.headers["X-Buslens-Profile"].replace("/requests/", "/api/requests/"))
    assert found.status_code == 200, found.text
    return found.json()


def payloads_in(view):
    return [entry["trace"]["payload"] for entry in view["entries"]]


@dataclass
class Site:
    kind: str
    bus: Bus
    collector: Collector
    servers: contextlib.ExitStack

    def app(self, view):
        """`view(path)` gives a body or chunks, and optionally a status and headers."""

        def answer(path):
            given = view(path)
            body, status, headers = given if isinstance(given, tuple) else (given or PAGE, 200, {})
            return body, status, {"content-type": "text/html; charset=utf-8", **headers}

        if self.kind == "wsgi":
            app = Flask(__name__)
            app.config["PROPAGATE_EXCEPTIONS"] = True
            app.before_request(lambda: FlaskResponse(*answer(request.path)))
            return app

        async def endpoint(request):
            body, *rest = await run_in_threadpool(answer, request.url.path)
            return (Response if isinstance(body, bytes) else StreamingResponse)(body, *rest)

        return Starlette(routes=[Route("/{path:path}", endpoint, methods=["GET", "POST"])])

    def wrap(self, app, enabled=True, **options):
        toolbar = WSGIToolbar if self.kind == "wsgi" else Toolbar
        return toolbar(app, self.collector, enabled=enabled, **options)

    def serve(self, view, **options):
        return self.host(self.wrap(self.app(view), **options))

    def host(self, app):
        if self.kind == "asgi":
            return self.servers.enter_context(served(app, proxy_headers=False))
        server = make_server("127.0.0.1", 0, app, threaded=True)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        self.servers.callback(thread.join)
        self.servers.callback(server.shutdown)
        client = httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False, timeout=60)
        return self.servers.enter_context(client)


@pytest.fixture(params=["asgi", "wsgi"])
def site(request, bus):
    collector = Collector()
    collector.attach(bus)
    bus.route(Ship, queue="shipping")

    @bus.handler(name="greet")
    def greet(message: Greet):
        time.sleep(message.seconds)
        return {"greeting": f"Hello, {message.name}", "password": "hunter2-hunter2"}

    @bus.handler(name="count")
    async def count(message: Count): ...

    @bus.handler(name="ship")
    def ship(message: Ship):
        time.sleep(0.02)
        bus.dispatch(Greet("courier"))

    with contextlib.closing(collector), contextlib.ExitStack() as servers:
        yield Site(request.param, bus, collector, servers)
