"""Edit and retry. The operator edits the redacted payload, and the stored one receives only the changes."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ...bus.controls.dead_letters import retry_edited
from ...bus.diagnostics.redaction import MASK, redact_payload
from ...bus.errors import Conflict
from ...bus.messages.headers import UNREADABLE_TYPE
from ...bus.messages.nesting import TOO_DEEP, is_too_deep
from ...bus.quantities import format_size
from ...collector.payloads import LARGEST_PAYLOAD, kept_payload
from .. import audit
from ..inputs import InputError, NotFound, clean_id
from ..stored import StoredMessage
from ..wording import short_name
from . import exact_json
from .diffs import DiffLine, changed_paths, diff
from .merging import merged

if TYPE_CHECKING:
    from ..service import Operations

LONGEST_EDIT = 256 * 1024
_NEW_SECRET = "[redacted: a new value]"


class Draft(Struct, frozen=True, kw_only=True):
    """A dead letter, opened for editing."""

    id: str
    type: str
    queue: str
    death: int
    died_at: float
    error_type: str | None
    error_message: str | None
    handled: tuple[str, ...]
    """Handlers that have succeeded, and so will not see the edit."""
    payload: str
    """Redacted, indented JSON."""


class Edit(Struct, frozen=True, kw_only=True):
    id: str
    death: int
    fields: list[str]
    """The paths that change. Empty when nothing does."""
    diff: list[DiffLine]
    retried: bool = False


class Editor:
    """Raises `Conflict` unless the message is dead (at `death`, if given), and `InputError` if unfit."""

    def __init__(self, operations: "Operations", message_id: str, death: int | None = None) -> None:
        self._operations = operations
        self._message = _dead_letter(operations, message_id, death)
        self._stored, self._shown = _both_versions(self._message)

    def draft(self) -> Draft:
        row, headers, failure = self._message.row, self._message.headers, self._message.last_failure
        return Draft(
            id=row.id,
            type=headers.type,
            queue=row.queue,
            death=row.deaths,
            died_at=row.due,
            error_type=failure.type if failure else None,
            error_message=failure.message if failure else None,
            handled=headers.handled,
            payload=exact_json.pretty(self._shown),
        )

    def preview(self, payload: str | bytes) -> Edit:
        return self._described(*self._prepared(payload), retried=False)

    def retry(self, payload: str | bytes, *, actor: str, reason: str) -> Edit:
        body, displayed = self._prepared(payload)
        edit, row = self._described(body, displayed, retried=True), self._message.row
        if not edit.fields:
            raise InputError("The payload has not changed. To send it as it is, use Retry.")
        reason = self._message.redactor.text(_required(reason))
        bus = self._operations.bus
        with self._operations.recorded():
            retry_edited(bus, row.id, body, actor=actor, reason=reason, death=row.deaths)
        audit.record(
            bus.store,
            actor=actor,
            action="edited and retried",
            subject=f"{short_name(self._message.headers.type)} ({', '.join(edit.fields)[:200]})",
            reason=reason,
            link=f"/messages/{row.id}",
        )
        return edit

    def _prepared(self, payload: str | bytes) -> tuple[bytes, Any]:
        """The new body, and how it is shown."""
        if len(payload) > LONGEST_EDIT:
            raise InputError(f"The edited payload is over the limit of {format_size(LONGEST_EDIT)}.")
        edited = exact_json.decode(payload)
        if isinstance(self._stored, dict) and not isinstance(edited, dict):
            raise InputError("The payload must stay a JSON object, since the message keeps its type.")
        body = exact_json.encode(merged(self._stored, self._shown, edited))
        redacted = exact_json.decode(redact_payload(body, self._message.headers.secrets))
        return body, _displayed(edited, redacted, "")

    def _described(self, body: bytes, displayed: Any, *, retried: bool) -> Edit:
        is_changed = exact_json.decode(body) != self._stored
        return Edit(
            id=self._message.row.id,
            death=self._message.row.deaths,
            fields=list(changed_paths(self._shown, displayed)) if is_changed else [],
            diff=list(diff(self._shown, displayed)) if is_changed else [],
            retried=retried,
        )


def _required(typed: str) -> str:
    if not (reason := audit.clean_reason(typed)):
        raise InputError("Give a reason for the edit. It is kept with the message and in Activity.")
    return reason


def _dead_letter(operations: "Operations", message_id: str, death: int | None) -> StoredMessage:
    cleaned = clean_id(message_id)
    rows = operations.bus.store.rows(ids=[cleaned], bodies=True)
    if not rows and operations.message(cleaned) is None:
        raise NotFound(message_id)
    if not rows or rows[0].state != "dead":
        raise Conflict(f"{cleaned} is not a dead letter, so it cannot be edited.")
    if death is not None and rows[0].deaths != death:
        raise Conflict(f"{cleaned} was retried, and has failed again since you opened it. Open it again.")
    return StoredMessage(rows[0])


def _both_versions(message: StoredMessage) -> tuple[Any, Any]:
    """The payload as it is stored, and as it is shown."""
    if message.headers.type == UNREADABLE_TYPE:
        raise InputError("Its headers are damaged, so its secret fields are unknown and it cannot be edited.")
    body = message.row.body or b""
    if is_too_deep(body):
        raise InputError(f"Its payload {TOO_DEEP}, so it cannot be edited. Dispatch a flatter message.")
    kept = kept_payload(body, message.headers.secrets)
    if kept.truncated:
        raise InputError(
            f"Its payload is {format_size(len(body))}, and only {format_size(LARGEST_PAYLOAD)} of one is "
            "shown, so it cannot be edited. Dispatch a corrected message from your application."
        )
    try:
        stored = exact_json.decode(body.decode())
    except ValueError:
        raise InputError(
            "Its body is not JSON, so it cannot be edited. Dispatch a corrected message instead."
        ) from None
    return stored, exact_json.decode(exact_json.encode(kept.data))


def _displayed(edited: Any, redacted: Any, path: str) -> Any:
    """The edit with newly typed secrets masked. It must not bring a hidden value into view."""
    if isinstance(edited, dict) and isinstance(redacted, dict) and edited.keys() == redacted.keys():
        return {name: _displayed(edited[name], redacted[name], f"{path}.{name}") for name in edited}
    if isinstance(edited, list) and isinstance(redacted, list):
        pairs = enumerate(zip(edited, redacted, strict=True))
        return [_displayed(typed, shown, f"{path}[{index}]") for index, (typed, shown) in pairs]
    typed_masks, masks = (exact_json.encode(each).count(MASK.encode()) for each in (edited, redacted))
    if edited == redacted or not (typed_masks or masks):
        return edited
    if (
        typed_masks and isinstance(edited, str) and not _hides_as_much(edited, redacted)
    ) or masks < typed_masks:
        raise InputError(
            f"After this edit, nothing would show that {path.removeprefix('.')[:120] or 'a value'} is "
            f"secret. Undo the change beside it, or type the whole value without {MASK}."
        )
    return redacted.replace(MASK, _NEW_SECRET) if isinstance(redacted, str) else redacted


def _hides_as_much(edited: str, redacted: Any) -> bool:
    """All that stays visible was typed, so none of it comes from behind a mask."""
    return isinstance(redacted, str) and all(part in edited for part in redacted.split(MASK))
