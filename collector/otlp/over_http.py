"""OTLP over HTTP."""

import gzip
import re
from collections.abc import Callable

from ..forwarding.posting import Answer, Poster
from .responses import Response, Verdict, status_in
from .settings import Settings

_OF_STATUS = {400: Verdict.REFUSED, 413: Verdict.TOO_LARGE, 422: Verdict.REFUSED} | dict.fromkeys(
    (401, 403, 404, 405, 407, 408, 415, 429, 502, 503, 504), Verdict.AWAY
)
# Protobuf too can begin with a newline and `<`, as a field of 60 bytes does.
_MARKUP = re.compile(rb"\s*<[!?A-Za-z]")


def call_over_http(settings: Settings, headers: dict[str, str]) -> Callable[[bytes], Response]:
    headers |= {"content-type": "application/x-protobuf"} | (
        {"content-encoding": "gzip"} if settings.gzip else {}
    )
    poster = Poster(settings.endpoint, headers, settings.timeout, settings.tls)

    def call(request: bytes) -> Response:
        return _of_answer(poster.post(gzip.compress(request, 1) if settings.gzip else request))

    return call


def _of_answer(answer: Answer) -> Response:
    if not answer.ok:
        otherwise = Verdict.FAULT if answer.status >= 400 else Verdict.AWAY
        text = ": ".join(filter(None, [answer.text, status_in(answer.body).message]))
        return Response(_OF_STATUS.get(answer.status, otherwise), text, wait=answer.retry_after)
    # A backend's user interface, or a sign-in page before it, answers any request with 200.
    if _MARKUP.match(answer.body):
        return Response(Verdict.AWAY, "it answered with a web page, so it is no OTLP endpoint")
    return Response(Verdict.TAKEN, body=answer.body)
