"""What a backend's answer means. The SDK's exporters do not tell an outage from a refusal."""

from enum import Enum, auto
from typing import NamedTuple

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]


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


def status_in(body: bytes) -> Status:
    """A proxy's own error has none."""
    try:
        return Status.FromString(body)
    except DecodeError:
        return Status()
