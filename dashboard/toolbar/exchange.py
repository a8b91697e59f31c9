"""One request and its response: their record, and the change to the page."""

import gzip
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import blake2b
from html import escape
from urllib.parse import quote, unquote, urljoin, urlsplit

from starlette.requests import cookie_parser

from ...bus.diagnostics.redaction import Redactor
from ...bus.messages.headers import WebRequest
from ...bus.messages.ids import new_id
from ...bus.sending.origin import current_request
from ...collector import Collector
from ...collector.storage.requests import RequestRecord, store_request
from ..pages.links import Links
from .pages import PROFILE_COOKIE
from .policy import leave_of
from .visits import PATH, Visit
from .watching import WATCHER, Watch, current_watch

_FILE_HEADERS = {"content-disposition", "content-range", "accept-ranges", "last-modified"}
_LONGEST_TARGET = 500

Headers = list[tuple[str, str]]


class Exchange:
    def __init__(self, collector: Collector, visit: Visit) -> None:
        self._collector, self._visit = collector, visit
        self._target = quote(visit.root + visit.path, errors="replace") + (
            f"?{visit.query}" if visit.query else ""
        )
        self._base = quote(visit.root, errors="replace") + PATH
        self._began = time.perf_counter()
        self._redirects_to: str | None = None
        self._opted_out = False
        target = Redactor().text(self._target, _LONGEST_TARGET)
        self.record = RequestRecord(
            id=new_id(), at=time.time(), method=visit.method, target=target, kind=_kind(visit.headers)
        )

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around the application's call. A request that raises is recorded too."""
        for bus in self._collector.buses:
            WATCHER.follow(bus)
        headers = self._visit.headers
        profiled = headers.get("x-buslens-profile") or cookie_parser(headers.get("cookie", "")).get(
            PROFILE_COOKIE
        )
        outer_request = current_request.set(WebRequest(self.record.id, profiled or None))
        outer_watch = current_watch.set(watch := Watch(self.record))
        try:
            yield
        except Exception as error:
            watch.note_error(error)
            raise
        finally:
            current_request.reset(outer_request)
            current_watch.reset(outer_watch)
            self._save()

    def answering(self, status: int, headers: Headers) -> Headers:
        """The response's headers, with those that lead to its profile."""
        self._opted_out = _value(headers, "x-buslens-toolbar") == "off"
        if self._opted_out:
            return headers
        record = self.record
        record.status, record.duration = status, time.perf_counter() - self._began
        if 300 <= status < 400 and (location := _value(headers, "location")):
            with suppress(ValueError):
                parts = urlsplit(urljoin(self._target, location))
                self._redirects_to = _address(parts.path + (f"?{parts.query}" if parts.query else ""))
        self._save()
        # Server-Timing is how the bar learns of a page's fetches, without wrapping `fetch`.
        return [
            *headers,
            ("X-Buslens-Profile", f"{self._base}/requests/{record.id}"),
            ("Server-Timing", f"buslens;desc={record.id}"),
        ]

    def may_be_a_page(self, status: int, headers: Headers) -> bool:
        return (
            self.record.kind == "page"
            and not self._opted_out
            and self._visit.method != "HEAD"
            and status not in (204, 206, *range(300, 400))
            and _value(headers, "content-type").lower().startswith("text/html")
            and _value(headers, "content-encoding").lower() in ("", "gzip")
            and _FILE_HEADERS.isdisjoint(name.lower() for name, _ in headers)
        )

    def with_bar(self, headers: Headers, first: bytes, is_all: bool) -> tuple[Headers, bytes]:
        """The response with the bar, if its first chunk is the whole of a page; otherwise as it was."""
        declared = _value(headers, "content-length")
        if not (declared == str(len(first)) if declared else is_all):
            return headers, first
        is_zipped = bool(_value(headers, "content-encoding"))
        html = _unzipped(first) if is_zipped else first
        if (end := html.lower().rfind(b"</body>")) < 0:
            return headers, first
        policies = [value for name, value in headers if name.lower().startswith("content-security-policy")]
        if (leave := leave_of(policies, html)) is None:
            return headers, first
        attributes = {
            "src": Links(self._base).asset("toolbar.js"),
            "nonce": leave.nonce,
            "data-base": self._base,
            "data-request": self.record.id,
            "data-messages": str(sum(site.messages for site in self.record.sites)),
            "data-leave": " ".join(["fetch"] * leave.may_fetch + ["frame"] * leave.may_frame),
        }
        written = "".join(
            f' {name}="{escape(value)}"' for name, value in attributes.items() if value is not None
        )
        page = b"%b<script defer%b></script>%b" % (html[:end], written.encode(), html[end:])
        page = gzip.compress(page, compresslevel=1) if is_zipped else page
        # With its ETag, a later 304 would bring back this request's bar.
        kept = [header for header in headers if header[0].lower() not in ("content-length", "etag")]
        return [*kept, ("Content-Length", str(len(page)))], page

    def _save(self) -> None:
        if self._opted_out:
            return
        self._collector.write_later(
            partial(
                store_request,
                record=self.record,
                address=_address(self._target),
                redirects_to=self._redirects_to,
            )
        )


def _kind(headers: Mapping[str, str]) -> str:
    if "hx-request" in headers:
        return "htmx"
    return (
        "page"
        if headers.get("sec-fetch-dest", "document") == "document" and "x-requested-with" not in headers
        else "fetch"
    )


def _unzipped(body: bytes) -> bytes:
    """Empty for a damaged body, which is then passed on as it is."""
    try:
        return gzip.decompress(body)
    except (OSError, EOFError, zlib.error):
        return b""


def _address(target: str) -> str:
    """A digest, since a query can hold a secret."""
    return blake2b(unquote(target).encode(errors="replace"), digest_size=8).hexdigest()


def _value(headers: Headers, wanted: str) -> str:
    return next((value for name, value in headers if name.lower() == wanted), "")
