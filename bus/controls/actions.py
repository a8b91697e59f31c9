"""An operator's guarded moves of stored rows, committed together and then announced."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import signals
from ..messages.envelope import Envelope
from ..messages.headers import decode_headers
from ..stores.contract import Update

if TYPE_CHECKING:
    from ..bus import Bus


def act(
    bus: "Bus",
    changes: Sequence[Update],
    signal: signals.EventSignal[signals.OperatorAction],
    actor: str,
    reason: str | None,
) -> list[str]:
    """The ids of the rows that were still as they had been read."""
    conflicts = bus.store.commit([[change] for change in changes]) if changes else set()
    rows = [change.row for index, change in enumerate(changes) if index not in conflicts]
    if signal.receivers:
        now = bus.store.now()
        for row in rows:
            envelope = Envelope(row.id, None, decode_headers(row.headers), row.queue, row.body)
            signal.emit(
                bus, signals.OperatorAction(envelope, now, actor, row.attempts, row.revision, row.due, reason)
            )
    return [row.id for row in rows]
