"""One HTTP POST, whose failure is an answer and not an exception. No text here quotes the URL."""

import codecs
import re
import ssl
import time
from collections.abc import Mapping
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import URLError
from urllib.parse import urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from ...bus.errors import ConfigurationError
from ...bus.handling.retry import RetryAfter

_MOST_READ = 64 * 1024


class Answer(NamedTuple):
    status: int
    """0 when there was none."""
    text: str
    """What happened, as a phrase."""
    body: bytes = b""
    retry_after: float = 0.0

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Poster:
    """It follows no redirect, which would take the credentials along and leave the body behind."""

    def __init__(
        self, url: str, headers: Mapping[str, str], timeout: float, tls: ssl.SSLContext | None = None
    ) -> None:
        self._url, self._headers, self._timeout = url, {"User-Agent": "Buslens", **headers}, timeout
        self._opener = OpenerDirector()
        for handler in (ProxyHandler(), HTTPHandler(), HTTPSHandler(context=tls or prepare_tls(url))):
            self._opener.add_handler(handler)

    def post(self, body: bytes) -> Answer:
        try:
            with self._opener.open(
                Request(self._url, body, self._headers), timeout=self._timeout
            ) as response:
                wait = RetryAfter(response.headers.get("Retry-After")).wait(time.time())
                text = f"it answered with status {response.status}"
                return Answer(response.status, text, response.read(_MOST_READ), wait or 0.0)
        except (OSError, HTTPException, ValueError) as error:
            return Answer(0, self._cause(error))

    def _cause(self, error: Exception) -> str:
        reason = error.reason if isinstance(error, URLError) else error
        if isinstance(reason, TimeoutError):
            return f"it did not answer within {self._timeout:g} s"
        if isinstance(reason, OSError) and reason.strerror and not isinstance(reason, ssl.SSLError):
            return reason.strerror.lower()
        return f"the connection failed with {type(reason).__name__}"


def prepare_tls(url: str, authority: str | None = None) -> ssl.SSLContext:
    """Never on a background thread: a fork while OpenSSL loads certificates hangs all TLS in the child."""
    # The first connection would import this, and a fork in mid-import hangs the child too.
    codecs.lookup("idna")
    if urlsplit(url).scheme == "https":
        return ssl.create_default_context(cafile=authority)
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def checked_url(url: str, name: str) -> str:
    cleaned = url.strip().strip("\"'<>") if isinstance(url, str) else ""
    try:
        parts = urlsplit(cleaned)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", cleaned):
        raise ConfigurationError(f"{name} must be a whole http:// or https:// URL, in ASCII with no spaces.")
    if parts.username is not None:
        raise ConfigurationError(f"{name} cannot have a user name or password before its host.")
    return cleaned
