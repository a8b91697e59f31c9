"""A handler's result, as the panel shows it."""

from itertools import islice
from typing import Any

import msgspec

from ...bus import Envelope
from ...bus.diagnostics.held_marks import marks_of
from ...bus.diagnostics.names import is_secret_field
from ...bus.diagnostics.redaction import MASK, Redactor, redact_payload
from ...bus.diagnostics.snapshot import snapshot
from ...bus.handling.attempt import HandlerRun
from ...bus.messages.fields import has_fields

_LONGEST = 300
_MOST_ITEMS = 20
_DEEPEST = 3


def shown_result(run: HandlerRun, envelope: Envelope) -> str:
    """As JSON, since only then are its fields redacted by name. A bare value goes by its handler's name."""
    if run.result is None:
        return ""
    if type(run.result) in (str, bytes) and is_secret_field(run.handler.rpartition(".")[2], run.result):
        return MASK
    return Redactor.of(envelope).text(redact_payload(snapshot(_outline(run.result, 0))).decode(), _LONGEST)


def _outline(value: object, depth: int) -> object:
    kind = type(value)
    if has_fields(kind) or hasattr(kind, "_fields"):
        # Each on its own, since a list or a dict does not tell of the marks within it.
        return msgspec.json.decode(redact_payload(snapshot(value), marks_of(value)))
    # Not isinstance, which would make a lazy proxy load its object.
    if issubclass(kind, dict | list | tuple | set | frozenset):
        return "…" if depth > _DEEPEST else _first_items(value, depth + 1)
    # The repr of a query set, or of a model with a relation, would query the application's database.
    return msgspec.to_builtins(value, enc_hook=lambda _: f"<{kind.__name__}>")


def _first_items(collection: Any, depth: int) -> object:
    if isinstance(collection, dict):
        return {key: _outline(item, depth) for key, item in islice(collection.items(), _MOST_ITEMS)}
    rest = ["…"] * (len(collection) > _MOST_ITEMS)
    return [*(_outline(item, depth) for item in islice(collection, _MOST_ITEMS)), *rest]
