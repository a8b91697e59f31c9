"""Payloads as the traces keep them: redacted, then bounded, and always JSON."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from ..bus.diagnostics.redaction import redact_payload
from ..bus.diagnostics.snapshot import LARGEST_SNAPSHOT, snapshot
from .story import Payload

LARGEST_PAYLOAD = LARGEST_SNAPSHOT
_LONGEST_PREVIEW = 160
_LONGEST_PREVIEW_VALUE = 60

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def kept_payload(body: bytes, marked: tuple[str, ...]) -> Payload:
    json = redact_payload(body, marked)
    try:
        data = _decode(json)
    except (ValueError, RecursionError):
        data = json.decode(errors="replace")
        json = _encode(data)
    if truncated := len(json) > LARGEST_PAYLOAD:
        json = snapshot(data)
        data = _decode(json)
    return Payload(json.decode(), data, len(body), truncated)


def payload_data(json: str) -> Any:
    """A stored payload as data, or as its text when it is nested too deeply to read."""
    try:
        return _decode(json)
    except RecursionError:
        return json


def leaves(data: Any) -> Iterator[tuple[str, str]]:
    """Each value as text, with its path, such as `.order.id`; outer ones first. Lists add no step."""
    pending = [("", data)]
    for path, value in pending:
        kind = type(value)
        if kind is str:
            yield path, value
        elif kind is int:
            yield path, str(value)
        elif kind is dict:
            pending += [(f"{path}.{key}", item) for key, item in value.items()]
        elif kind is list:
            pending += [(path, item) for item in value]
        else:
            yield path, _encode(value).decode().removesuffix(".0")


def preview(data: Any) -> str:
    """The start of a payload, as `podcast_id=1 tenant=acme`."""
    parts = (
        f"{path[1:]}{'=' if path else ''}{_cut(text, _LONGEST_PREVIEW_VALUE)}"
        for path, text in islice(leaves(data), _LONGEST_PREVIEW // 4)
    )
    return _cut(" ".join(" ".join(parts).split()), _LONGEST_PREVIEW)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
