"""OTLP over gRPC, whose library is an extra."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from ...bus.fork_gate import ForkGate
from .responses import Response, Verdict, status_in
from .settings import Settings

_OF_CODE = {"INVALID_ARGUMENT": Verdict.REFUSED} | dict.fromkeys(
    ("INTERNAL", "UNKNOWN", "ALREADY_EXISTS", "FAILED_PRECONDITION", "RESOURCE_EXHAUSTED"), Verdict.FAULT
)
# gRPC has no code for this. Go's and C's servers use the first words, and Java's the second.
_TOO_LARGE = re.compile("larger than max|exceeds maximum size")

_cancels: list[Callable[[], object]] = []


def _cancel_calls() -> None:
    for cancel in _cancels[:]:
        cancel()


# gRPC makes itself safe for a child only if no call is under way at the fork.
_grpc_gate = ForkGate(hurry=_cancel_calls)


def call_over_grpc(settings: Settings, headers: dict[str, str]) -> Callable[[bytes], Response]:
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
            status = status_in(dict(trailers).get("grpc-status-details-bin", b""))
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
