"""Views as JSON, the same from the API and from `--json`."""

from typing import Any

import msgspec
from msgspec.structs import asdict

from ..collector.model import AttemptTrace
from .model import MessageView


def to_json(view: object) -> bytes:
    """Integers keep every digit, however large."""
    return msgspec.json.encode(_message_document(view) if isinstance(view, MessageView) else view)


def _message_document(view: MessageView) -> dict[str, Any]:
    """The fields of a list's line at the top level, where `attempts` becomes the attempts themselves."""
    fields = asdict(view)
    return {
        **asdict(fields.pop("summary")),
        **fields,
        "attempts": [_attempt_document(attempt) for attempt in view.attempts],
        "stamps": [asdict(stamp) for stamp in view.stamps],
    }


def _attempt_document(attempt: AttemptTrace) -> dict[str, Any]:
    first = attempt.failures[0] if attempt.failures else None
    error = first and {"type": first.type, "message": first.message, "handler": first.handler}
    return {**asdict(attempt), "error": error}
