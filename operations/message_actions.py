"""Run now, cancel and undo, for one message that is waiting."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from ..bus.controls import waiting
from ..bus.errors import Conflict
from ..bus.stores.contract import Row
from .audit import clean_reason, record_for_message
from .inputs import NotFound, clean_id
from .model import MessageView
from .service import Operations

Action = Literal["hasten", "cancel", "uncancel"]


class _Move(NamedTuple):
    apply: Callable[..., list[str]]
    fits: Callable[[Row], bool]
    needs: str
    audited_as: str


def _is_waiting(row: Row) -> bool:
    return row.state == "ready"


_MOVES: dict[Action, _Move] = {
    "hasten": _Move(waiting.hasten_rows, _is_waiting, "waiting", "brought forward"),
    "cancel": _Move(waiting.cancel_rows, _is_waiting, "waiting", "cancelled"),
    "uncancel": _Move(waiting.uncancel_rows, waiting.is_cancelled, "cancelled", "undid the cancelling of"),
}
ACTIONS = tuple(_MOVES)


def act_on_message(
    operations: Operations, message_id: str, action: Action, *, actor: str, reason: str | None = None
) -> MessageView:
    """Gives the message as it then stands. Raises `Conflict` when the action does not fit its state."""
    move, reason, store = _MOVES[action], clean_reason(reason), operations.bus.store
    with operations.recorded():
        # A worker may sort the row into a lane between the read and the move, and it still waits then.
        while rows := list(filter(move.fits, store.rows(ids=[clean_id(message_id)]))):
            if move.apply(operations.bus, rows, actor=actor, reason=reason):
                record_for_message(store, rows[0], actor=actor, action=move.audited_as, reason=reason)
                break
    view = operations.message(message_id)
    if view is None:
        raise NotFound(message_id)
    if not rows:
        raise Conflict(f"{view.summary.id} is not {move.needs}, so nothing changed. {view.standing}.")
    return view
