"""What keeps a stored message from starting: a limit, an operator's pause, or a lost worker."""

from msgspec import Struct

from ..bus.controls.pauses import Pause, Pauses
from ..bus.limits.definitions import Kind
from ..bus.limits.inspection import Place, place_in_line
from ..bus.messages.headers import LimitKey
from ..bus.stores.contract import Store
from .stored import StoredMessage


class Throttle(Struct, frozen=True, kw_only=True):
    """A message's place under the key that holds it up longest."""

    key: LimitKey
    kind: Kind
    allowed: int
    period: float
    used: int
    ahead: int
    waiting: int
    expected_at: float | None
    """None while the key is paused, and when there is nothing to go by."""
    paused_by: str | None = None
    paused_until: float | None = None
    """Set while a handler has paused the key."""
    tripped: bool = False
    """The key's breaker is open."""


class Holdups(Struct, frozen=True, kw_only=True):
    throttle: Throttle | None = None
    pause: Pause | None = None
    """Of its queue or its type."""
    crashes: int = 0
    """Workers lost in a row while they held it. Above zero it is a suspect, and runs alone."""


def holdups(store: Store, stored: StoredMessage, now: float) -> Holdups:
    row = stored.row
    if row.state != "ready":
        return Holdups(crashes=row.crashes if row.state == "leased" else 0)
    own = {("queue", row.queue), ("type", stored.headers.type)}
    pause = next((each for each in Pauses.read(store).active if (each.target, each.name) in own), None)
    place = place_in_line(store, row)
    return Holdups(throttle=_throttle(place, now) if place else None, pause=pause, crashes=row.crashes)


def _throttle(place: Place, now: float) -> Throttle:
    state = place.state
    return Throttle(
        key=state.key,
        kind=state.terms.kind,
        allowed=state.terms.allowed,
        period=state.terms.period,
        used=state.used(now),
        ahead=place.ahead,
        waiting=max(state.waiting, place.ahead + 1),
        expected_at=place.expected_at,
        paused_by=state.paused_by,
        paused_until=state.paused_until if state.paused_until > now else None,
        tripped=state.is_tripped,
    )
