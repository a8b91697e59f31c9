"""The toolbar for Flask, Django and any other WSGI application."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from ..wsgi import WSGIMount
from .exchange import Exchange, Headers
from .shell import Shell
from .visits import PATH, Visit


class WSGIToolbar(Shell[WSGIApplication]):
    """As `Toolbar`: `application = WSGIToolbar(application, collector, enabled=DEBUG)`."""

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not self._allows(visit := _visit_of(environ)):
            return self.app(environ, start_response)
        if visit.is_for_the_toolbar:
            return self._own(environ, start_response)
        exchange = Exchange(self._collector, visit)
        answering = _Answering(exchange, start_response)
        with exchange.watched():
            body = self.app(environ, answering)
        return answering.finish(body)

    @cached_property
    def _own(self) -> WSGIMount:
        return WSGIMount(self.app, PATH, self._dashboard)


class _Answering:
    """Keeps back the start of a possible page until its first chunk. Any other body is passed on as it is."""

    def __init__(self, exchange: Exchange, start_response: StartResponse) -> None:
        self._exchange, self._start_response = exchange, start_response
        self._kept: tuple[str, Headers] | None = None
        self._may_keep = True

    def __call__(self, status: str, headers: Headers, exc_info: Any = None, /) -> Callable[[bytes], object]:
        headers, self._kept = self._exchange.answering(code := int(status[:3]), headers), None
        if self._may_keep and not exc_info and self._exchange.may_be_a_page(code, headers):
            self._kept = status, headers
            return self._write
        return self._start_response(status, headers, exc_info)

    def finish(self, body: Iterable[bytes]) -> Iterable[bytes]:
        self._may_keep = False
        if self._kept is None:
            return body
        status, headers = self._kept
        # Django says whether a response streams, and may give no length.
        is_all = (isinstance(body, list) and len(body) == 1) or getattr(body, "streaming", None) is False
        if not is_all and not any(name.lower() == "content-length" for name, _ in headers):
            self._start_response(status, headers)
            return body
        return _Closing(self._with_bar(status, headers, [b"".join(body)] if is_all else body, is_all), body)

    def _with_bar(
        self, status: str, headers: Headers, body: Iterable[bytes], is_all: bool
    ) -> Iterator[bytes]:
        chunks = iter(body)
        headers, first = self._exchange.with_bar(headers, next(chunks, b""), is_all)
        self._start_response(status, headers)
        yield first
        # Not `yield from`, which would close the body a second time.
        for chunk in chunks:  # noqa: UP028
            yield chunk

    def _write(self, data: bytes) -> object:
        if self._kept:
            self._own_write, self._kept = self._start_response(*self._kept), None
        return self._own_write(data)


class _Closing:
    """A generator that was never started would not close the body, which ends Django's request."""

    def __init__(self, chunks: Iterator[bytes], body: Iterable[bytes]) -> None:
        self._chunks = chunks
        self.close = getattr(body, "close", lambda: None)

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks


def _visit_of(environ: WSGIEnvironment) -> Visit:
    headers = {
        name[5:].replace("_", "-").lower(): value
        for name, value in environ.items()
        if name.startswith("HTTP_")
    }
    root, path = (
        environ.get(name, "").encode("latin-1").decode(errors="replace")
        for name in ("SCRIPT_NAME", "PATH_INFO")
    )
    return Visit(
        environ["REQUEST_METHOD"],
        path,
        environ.get("QUERY_STRING", ""),
        environ.get("REMOTE_ADDR", ""),
        headers,
        root,
    )
