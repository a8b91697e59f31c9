"""OTLP over HTTP and gRPC. The SDK's exporters do not say whether a failure is an outage or a refusal."""

import gzip
import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers

from ...bus.diagnostics.redaction import Redactor
from ...bus.file_locks import ForkGate
from ..forwarding.courier import Reply
from ..forwarding.posting import Answer, Poster
from ..storage.exports import Exported
from ..trouble import logger
from .settings import Settings
from .spans import RequestBuilder


class Verdict(Enum):
    TAKEN = auto()
    REFUSED = auto()
    TOO_LARGE = auto()
    FAULT = auto()
    """The backend failed, perhaps on this batch."""
    AWAY = auto()
    """Also a wrong address or key, which someone can still put right."""


class Response(NamedTuple):
    verdict: Verdict
    text: str = ""
    body: bytes = b""
    wait: float = 0.0


_OF_STATUS = {400: Verdict.REFUSED, 413: Verdict.TOO_LARGE, 422: Verdict.REFUSED} | dict.fromkeys(
    (401, 403, 404, 405, 407, 408, 415, 429, 502, 503, 504), Verdict.AWAY
)
_OF_CODE = {"INVALID_ARGUMENT": Verdict.REFUSED} | dict.fromkeys(
    ("INTERNAL", "UNKNOWN", "ALREADY_EXISTS", "FAILED_PRECONDITION", "RESOURCE_EXHAUSTED"), Verdict.FAULT
)
# gRPC has no code for this. Go's and C's servers use the first words, and Java's the second.
_TOO_LARGE = re.compile("larger than max|exceeds maximum size")

# Protobuf too can begin with a newline and `<`, as a field of 60 bytes does.
_MARKUP = re.compile(rb"\s*<[!?A-Za-z]")
_cancels: list[Callable[[], object]] = []


def _cancel_calls() -> None:
    for cancel in _cancels[:]:
        cancel()


# gRPC makes itself safe for a child only if no call is under way at the fork.
_grpc_gate = ForkGate(hurry=_cancel_calls)


class Sender:
    def __init__(self, settings: Settings, builder: RequestBuilder) -> None:
        headers = dict(parse_env_headers(settings.headers, liberal=True))
        self._call = (_over_grpc if settings.grpc else _over_http)(settings, headers)
        self._builder = builder
        self._last_warning = ""

    def send(self, exports: list[Exported]) -> Reply:
        try:
            request = self._builder.build(exports).SerializeToString()
        except ValueError as error:
            response = Response(Verdict.TOO_LARGE, f"A span cannot be encoded: {error}")
        else:
            response = self._call(request)
        spans = sum(each.span_count for each in exports)
        match response.verdict:
            case Verdict.TAKEN:
                return self._of_success(response.body, spans)
            case Verdict.TOO_LARGE if half := len(exports) // 2:
                return self._send_apart(exports[:half], exports[half:])
            case Verdict.REFUSED | Verdict.TOO_LARGE:
                return Reply(response.text, spans)
        return Reply(response.text, again=True, suspect=response.verdict is Verdict.FAULT, wait=response.wait)

    def _send_apart(self, front: list[Exported], back: list[Exported]) -> Reply:
        if (first := self.send(front)).again:
            return first._replace(unsent=first.unsent and [*first.unsent, *back])
        second = self.send(back)
        return second._replace(
            error=second.error or first.error,
            refused=first.refused + second.refused,
            unsent=(second.unsent or back) if second.again else (),
        )

    def _of_success(self, body: bytes, spans: int) -> Reply:
        try:
            partial = ExportTraceServiceResponse.FromString(body).partial_success
        except DecodeError:
            return Reply()
        if partial.rejected_spans > 0:
            return Reply(
                partial.error_message or "Some spans were rejected", min(partial.rejected_spans, spans)
            )
        if partial.error_message not in ("", self._last_warning):
            self._last_warning = partial.error_message
            logger.warning("The OTLP backend warns: %s", Redactor().text(partial.error_message, 300))
        return Reply()


def _over_http(settings: Settings, headers: dict[str, str]) -> Callable[[bytes], Response]:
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
        text = ": ".join(filter(None, [answer.text, _status_in(answer.body).message]))
        return Response(_OF_STATUS.get(answer.status, otherwise), text, wait=answer.retry_after)
    # A backend's user interface, or a sign-in page before it, answers any request with 200.
    if _MARKUP.match(answer.body):
        return Response(Verdict.AWAY, "it answered with a web page, so it is no OTLP endpoint")
    return Response(Verdict.TAKEN, body=answer.body)


def _over_grpc(settings: Settings, headers: dict[str, str]) -> Callable[[bytes], Response]:
    import grpc

    address, compression = urlsplit(settings.endpoint), grpc.Compression.Gzip if settings.gzip else None
    # From the shared pool, a forked child would be handed its parent's connection.
    options = [("grpc.use_local_subchannel_pool", 1)]
    if address.scheme == "https":
        files = (settings.certificate, settings.client_key, settings.client_certificate)
        credentials = grpc.ssl_channel_credentials(
            *(Path(file).read_bytes() if file else None for file in files)
        )
        channel = grpc.secure_channel(address.netloc, credentials, options, compression)
    else:
        channel = grpc.insecure_channel(address.netloc, options, compression)
    export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
    )

    def call(request: bytes) -> Response:
        try:
            with _grpc_gate:
                answer = export.future(request, settings.timeout, tuple(headers.items()))
                _cancels.append(answer.cancel)
                try:
                    return Response(Verdict.TAKEN, body=answer.result())
                finally:
                    _cancels.remove(answer.cancel)
        except grpc.FutureCancelledError:
            return Response(Verdict.AWAY, "It had not answered when this process forked")
        except grpc.RpcError as error:
            trailers: Any = error.trailing_metadata() or ()
            status = _status_in(dict(trailers).get("grpc-status-details-bin", b""))
            return _of_failed_call(error.code().name, error.details() or "", status)

    return call


def _of_failed_call(code: str, details: str, status: Status) -> Response:
    text, retry = f"{code}: {details}", RetryInfo()
    if code == "RESOURCE_EXHAUSTED" and _TOO_LARGE.search(details):
        return Response(Verdict.TOO_LARGE, text)
    with suppress(DecodeError):
        if any(detail.Unpack(retry) for detail in status.details):
            return Response(Verdict.AWAY, text, wait=retry.retry_delay.ToNanoseconds() / 1e9)
    return Response(_OF_CODE.get(code, Verdict.AWAY), text)


def _status_in(body: bytes) -> Status:
    """A proxy's own error has none."""
    try:
        return Status.FromString(body)
    except DecodeError:
        return Status()
