"""Payloads as the traces keep them: redacted, then bounded, and always JSON."""

from typing import Any

import msgspec

from ..bus.diagnostics.redaction import redact_payload
from ..bus.diagnostics.snapshot import shrunk
from ..bus.messages.nesting import is_too_deep
from .story import Payload

LARGEST_PAYLOAD = 32 * 1024
_LONGEST_PREVIEW = 160
_LONGEST_PREVIEW_VALUE = 60

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def kept_payload(body: bytes, marked: tuple[str, ...]) -> Payload:
    json = redact_payload(body, marked)
    try:
        # How deep the decoder itself can go depends on the Python.
        if is_too_deep(json):
            raise RecursionError
        data = _decode(json)
    except (ValueError, RecursionError):
        data = json.decode(errors="replace")
        json = _encode(data)
    if truncated := len(json) > LARGEST_PAYLOAD:
        json = shrunk(json, LARGEST_PAYLOAD)
        data = _decode(json)
    return Payload(json.decode(), data, len(body), truncated)


def payload_data(json: str) -> Any:
    """A stored payload as data, or as its text when it is nested too deeply to read."""
    try:
        return _decode(json)
    except RecursionError:
        return json


def leaves(data: Any) -> list[tuple[str, str]]:
    """Each value as text, with its path, such as `.order.id`; outer ones first. Lists add no step."""
    found = []
    containers = [("", data if type(data) is dict else [data])]
    for outer, container in containers:
        keyed = type(container) is dict
        for item in container:
            path, value = (f"{outer}.{item}", container[item]) if keyed else (outer, item)
            kind = type(value)
            if kind is str:
                found.append((path, value))
            elif kind is int:
                found.append((path, str(value)))
            elif kind is dict or kind is list:
                containers.append((path, value))
            else:
                found.append((path, _encode(value).decode().removesuffix(".0")))
    return found


def preview(data: Any) -> str:
    """The start of a payload, as `podcast_id=1 tenant=acme`."""
    parts = (
        f"{path[1:]}{'=' if path else ''}{_cut(text, _LONGEST_PREVIEW_VALUE)}"
        for path, text in leaves(data)[: _LONGEST_PREVIEW // 4]
    )
    return _cut(" ".join(" ".join(parts).split()), _LONGEST_PREVIEW)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
