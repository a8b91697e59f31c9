"""Bounded pictures of live objects. Nothing here raises, whatever it is given."""

from itertools import islice
from typing import Any

import msgspec

from .held_marks import marks_of
from .plain import plain_json, text_of
from .redaction import Redactor, redact_payload, secrets_in

LARGEST_SNAPSHOT = 256 * 1024
_LONGEST_DESCRIPTION = 2000
_CUT_SECRETS = "… secrets"


def snapshot(message: object) -> bytes:
    """The message as JSON, as it is now. It still needs `redact_payload` before it is stored or shown."""
    body = plain_json(message)
    if len(body) <= LARGEST_SNAPSHOT:
        return body
    # Once it is cut, the field that shows a value to be secret may be gone.
    marked = marks_of(message)
    cut = shrunk(redact_payload(body, marked))
    if not (values := secrets_in(body, marked)):
        return cut
    # They may recur in its logs and stamps. Under this name, redaction learns them and hides them.
    data = msgspec.json.decode(cut)
    fields = data if isinstance(data, dict) else {"…": data}
    return msgspec.json.encode({**fields, _CUT_SECRETS: sorted(values)})


def describe(value: object, redactor: Redactor | None = None) -> str:
    """A short, redacted text: `str` of text and exceptions, `repr` of the rest."""
    return (redactor or Redactor()).text(text_of(value), _LONGEST_DESCRIPTION)


def shrunk(body: bytes, limit: int = LARGEST_SNAPSHOT) -> bytes:
    """Redacted JSON, cut to `limit` bytes with its shape kept."""
    try:
        data = msgspec.json.decode(body)
        for width in (256, 32, 4):
            if len(smaller := msgspec.json.encode(_trimmed(data, width))) <= limit:
                return smaller
    except (ValueError, RecursionError):
        pass
    return msgspec.json.encode(f"<{len(body):,} bytes>")


def _trimmed(data: Any, width: int) -> Any:
    if isinstance(data, str) and len(data) > width * 16:
        return f"{data[: width * 16]}… ({len(data) - width * 16:,} more characters)"
    if isinstance(data, list):
        rest = [f"… ({len(data) - width:,} more)"] if len(data) > width else []
        return [_trimmed(item, width) for item in data[:width]] + rest
    if isinstance(data, dict):
        kept = {_trimmed(key, width): _trimmed(value, width) for key, value in islice(data.items(), width)}
        return kept | ({"…": f"{len(data) - width:,} more"} if len(data) > width else {})
    return data
