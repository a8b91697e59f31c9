"""The toolbar for FastAPI, Starlette and any other ASGI application."""

from starlette.datastructures import Headers as RequestHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .exchange import Exchange, Headers
from .shell import Shell
from .visits import PATH, Visit


class Toolbar(Shell[ASGIApp]):
    """`app = Toolbar(app, collector, enabled=DEBUG)`. When it is not enabled, that gives `app` itself.

    It serves only direct loopback clients, unless `allow` decides. `editor` is the link to a line.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._allows(visit := _visit_of(scope)):
            await self.app(scope, receive, send)
        elif visit.is_for_the_toolbar:
            await self._dashboard(
                {**scope, "root_path": visit.root + PATH, "path": visit.root + visit.path}, receive, send
            )
        else:
            exchange = Exchange(self._collector, visit)
            with exchange.watched():
                await self.app(scope, receive, _Answering(exchange, send))


class _Answering:
    """Keeps back the start of a possible page until its first chunk, and nothing else."""

    def __init__(self, exchange: Exchange, send: Send) -> None:
        self._exchange, self._send = exchange, send
        self._kept: tuple[Message, Headers] | None = None

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            given = [
                (name.decode("latin-1"), value.decode("latin-1"))
                for name, value in message.get("headers", ())
            ]
            headers = self._exchange.answering(message["status"], given)
            if self._exchange.may_be_a_page(message["status"], headers):
                self._kept = message, headers
                return
            message = _starting(message, headers)
        elif self._kept:
            (start, headers), self._kept = self._kept, None
            if message["type"] == "http.response.body":
                headers, body = self._exchange.with_bar(
                    headers, bytes(message.get("body", b"")), not message.get("more_body")
                )
                message = {**message, "body": body}
            await self._send(_starting(start, headers))
        await self._send(message)


def _starting(start: Message, headers: Headers) -> Message:
    return {
        **start,
        "headers": [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers],
    }


def _visit_of(scope: Scope) -> Visit:
    root, client = scope.get("root_path", "").rstrip("/"), scope.get("client")
    query = scope.get("query_string", b"").decode("latin-1")
    return Visit(
        scope["method"],
        scope["path"].removeprefix(root),
        query,
        client[0] if client else "",
        dict(RequestHeaders(scope=scope)),
        root,
    )
