"""OTLP over HTTP and gRPC. The SDK's exporters do not say whether a failure is an outage or a refusal."""

import gzip
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers

from ...bus.file_locks import ForkGate
from ..forwarding.courier import Reply
from ..forwarding.posting import Poster
from ..storage.exports import Exported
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


_OF_STATUS = {400: Verdict.REFUSED, 413: Verdict.TOO_LARGE, 422: Verdict.REFUSED, 500: Verdict.FAULT}
_OF_CODE = {"INVALID_ARGUMENT": Verdict.REFUSED, "INTERNAL": Verdict.FAULT, "UNKNOWN": Verdict.FAULT}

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

    def send(self, exports: list[Exported]) -> Reply:
        try:
            request = self._builder.build(exports).SerializeToString()
        except ValueError as error:
            response = Response(Verdict.TOO_LARGE, f"A span cannot be encoded: {error}")
        else:
            response = self._call(request)
        match response.verdict:
            case Verdict.TAKEN:
                return _of_success(response.body)
            case Verdict.TOO_LARGE if half := len(exports) // 2:
                if (first := self.send(exports[:half])).again or (second := self.send(exports[half:])).again:
                    return first if first.again else second
                return Reply(first.error or second.error, first.refused + second.refused)
            case Verdict.REFUSED | Verdict.TOO_LARGE:
                return Reply(response.text, sum(each.span_count for each in exports))
        return Reply(response.text, again=True, suspect=response.verdict is Verdict.FAULT, wait=response.wait)


def _of_success(body: bytes) -> Reply:
    with suppress(DecodeError):
        if (partial := ExportTraceServiceResponse.FromString(body).partial_success).rejected_spans > 0:
            return Reply(partial.error_message or "Some spans were rejected", partial.rejected_spans)
    return Reply()


def _over_http(settings: Settings, headers: dict[str, str]) -> Callable[[bytes], Response]:
    headers |= {"content-type": "application/x-protobuf"} | (
        {"content-encoding": "gzip"} if settings.gzip else {}
    )
    poster = Poster(settings.endpoint, headers, settings.timeout, settings.tls)

    def call(request: bytes) -> Response:
        answer = poster.post(gzip.compress(request, 1) if settings.gzip else request)
        verdict = Verdict.TAKEN if answer.ok else _OF_STATUS.get(answer.status, Verdict.AWAY)
        return Response(verdict, answer.text, answer.body, answer.retry_after)

    return call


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
            code, details = error.code().name, error.details() or ""
            too_large = code == "RESOURCE_EXHAUSTED" and "larger than max" in details
            return Response(
                Verdict.TOO_LARGE if too_large else _OF_CODE.get(code, Verdict.AWAY), f"{code}: {details}"
            )

    return call
