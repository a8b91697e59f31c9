"""The ASGI application: a base path, a gate, and then the routes."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route, request_response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ..bus import Bus
from ..bus.errors import BuslensError, ConfigurationError, Conflict, StoreError
from ..bus.quantities import Duration, seconds
from ..collector import Collector
from ..collector.forwarding import remote
from ..operations import NotFound, Operations
from ..operations.attention.alerts import Alerts
from ..operations.attention.findings import LATE_AFTER
from ..operations.attention.rules import attention
from ..operations.stats import stats
from . import api, metrics, pages
from .auth import AuthFunction
from .gate import MAX_BODY_SIZE, Gate
from .ingest import Ingest
from .pages.links import STATIC, checked_trace_url
from .pages.navigation import ENTRIES, Entry
from .paths import clean_base_path, split_path
from .switches import Switch

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    # With no-referrer, browsers send `Origin: null` on the dashboard's own forms.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # A host's toolbar would otherwise sit on these pages, and list each of their polls.
    "X-Buslens-Toolbar": "off",
}
_STATUS_OF = {NotFound: 404, Conflict: 409, StoreError: 503, BuslensError: 400}


class Dashboard:
    """Serve it alone, or mount it: `app.mount("/ops/bus", Dashboard(bus, collector, auth=token))`.

    `auth` is a token, or a function of the request that returns True, a `Viewer`, or False.
    `base_path` is the prefix that browsers see, when a proxy adds one.
    A queue needs attention once its oldest queued message has waited `late_after`.
    Remote collectors deliver with `ingest_token`. `trace_url` links a message to its `{trace_id}`.
    """

    own_routes: Sequence[Route | Mount] = ()
    navigation: Sequence[Entry] = ENTRIES

    def __init__(
        self,
        bus: Bus,
        collector: Collector,
        *,
        auth: str | AuthFunction,
        read_only: bool = False,
        base_path: str = "",
        switches: Sequence[Switch] = (),
        alerts: Alerts | None = None,
        late_after: Duration = LATE_AFTER,
        ingest_token: str | None = None,
        trace_url: str | None = None,
    ) -> None:
        self._ingest = Ingest(collector, ingest_token, auth)
        self._trace_url = checked_trace_url(trace_url)
        self.base_path = clean_base_path(base_path)
        self.operations = Operations(bus, collector)
        self._gate = Gate(auth, read_only=read_only)
        self._switches = tuple(switches)
        self._late_after = seconds(late_after, "late_after", positive=True)
        self._app = Starlette(
            routes=[
                *self.own_routes,
                *api.routes,
                *pages.routes,
                *metrics.routes,
                Mount("/static", StaticFiles(directory=STATIC), name="static"),
            ],
            exception_handlers=dict.fromkeys((HTTPException, BuslensError, Exception), _error_response),
            max_body_size=MAX_BODY_SIZE,
            lifespan=self._lifespan,
        )
        # Not `routes`: a host would search those when it resolves the names of its own.
        self.router = self._app.router
        self.router.redirect_slashes = False
        self._refuse_ambiguous_base_path()
        self.operations.attach()
        if alerts:
            self.operations.background.add(
                "alerts", partial(self._alert, alerts), every=alerts.every, lease=30
            )
            # Alerts matter most while nobody is looking, so they cannot wait for a first request.
            self._start_duties()

    def close(self) -> None:
        """Stop this process's bulk operations and alerts. A later request starts them again."""
        self.operations.background.stop()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            base, path = split_path(scope, self.base_path)
            scope = {**scope, "state": {**scope.get("state", {}), "base": base, "path": path, "viewer": None}}
            app = await self._admit(Request(scope))
            await app({**scope, "root_path": base, "path": base + path}, receive, _with_headers(send, path))

    async def _admit(self, request: Request) -> ASGIApp:
        request.state.operations = self.operations
        request.state.navigation = self.navigation
        request.state.switches = self._switches
        request.state.late_after = self._late_after
        request.state.trace_url = self._trace_url
        if request.method == "POST" and request.state.path == remote.PATH:
            self._start_duties()
            return request_response(self._ingest.answer)
        try:
            if answer := await self._gate.answer(request):
                return answer
        except HTTPException as refusal:
            return await run_in_threadpool(_error_response, request, refusal)
        # A mounted application gets no lifespan, and a forked server's threads do not survive the fork.
        self._start_duties()
        return self._app

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        self._start_duties()
        yield
        await run_in_threadpool(self.close)

    def _start_duties(self) -> None:
        self.operations.collector.start_duties()
        self.operations.background.start()

    def _alert(self, alerts: Alerts) -> None:
        sources = self.operations.sources()
        alerts.follow(self.operations.bus.store, attention(sources, stats(sources), self._late_after))

    def _refuse_ambiguous_base_path(self) -> None:
        """Behind a proxy that strips /api, nothing could tell /api/messages from /messages."""
        paths = [getattr(route, "path", "") for route in self.router.routes]
        if self.base_path and any(f"{path}/".startswith(f"{self.base_path}/") for path in paths):
            raise ConfigurationError(
                f"The base path {self.base_path} is one of the dashboard's own. Use another, such as /bus."
            )


def _error_response(request: Request, error: Exception) -> Response:
    status, message, headers = 500, "The dashboard failed. The server's log has the error.", None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, str(error.detail), error.headers
    elif isinstance(error, BuslensError):
        status = next(status for kind, status in _STATUS_OF.items() if isinstance(error, kind))
        message = str(error)

    if api.is_api(request):
        response = api.json_error(status, message)
    elif request.state.viewer is None:
        response = PlainTextResponse(message, status)
    else:
        response = pages.error_page(request, status, message)
    response.headers.update(headers or {})
    return response


def _with_headers(send: Send, path: str) -> Send:
    caching = "private, no-cache" if path.startswith("/static/") else "no-store"

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in {**_HEADERS, "Cache-Control": caching}.items():
                headers.setdefault(name, value)
        await send(message)

    return send_with_headers
