"""The limiter's state for those who watch it. Needs none of the application's code."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from ..messages.headers import LimitKey, decode_headers
from ..stores.contract import Put, Record, Row, Store
from .board import LANE_PREFIX, Board, find_lane, keys_space, lanes_under, read_state
from .definitions import Kind, Limit
from .keys import KeyNamer
from .state import KeyState

SPACE = "limits"
_KEPT_FOR = 7 * 86400.0
_MAX_LIMITS = 1000
_LANES_COUNTED = 200


class KnownLimit(Struct, frozen=True):
    name: str
    kind: Kind
    allowed: int | None
    """None when it depends on the message."""
    period: float | None
    types: tuple[str, ...]
    queues: tuple[str, ...]


class Place(Struct, frozen=True):
    """Where a parked message stands."""

    state: KeyState
    """The key that holds it up longest."""
    ahead: int
    expected_at: float | None
    """None while an operator has paused the key, and when there is nothing to go by."""


def describe(limit: Limit, types: Iterable[str], queues: Iterable[str], now: float) -> Put:
    allowed, period = limit.fixed_terms()
    known = KnownLimit(
        limit.name, limit.kind, allowed, period, tuple(sorted(types)), tuple(sorted(set(queues)))
    )
    return Put(Record(SPACE, limit.name, msgspec.json.encode(known), 0, now + _KEPT_FOR))


def known_limits(store: Store) -> list[KnownLimit]:
    """Those that a worker has served in the last week, by name."""
    return [
        msgspec.json.decode(each.value, type=KnownLimit) for each in store.records(SPACE, limit=_MAX_LIMITS)
    ]


def key_states(
    store: Store, limit: str, *, after: tuple[float, str] | None = None, count: int = 20
) -> list[tuple[KeyState, tuple[float, str]]]:
    """Open breakers and paused keys, then the largest backlog; each with the `after` that goes on from it."""
    records = store.records(keys_space(limit), after=after, descending=True, limit=count)
    return [(read_state(record.value), (record.rank, record.key)) for record in records]


def find_key(store: Store, limit: str, key: str) -> KeyState | None:
    """By the key itself, or by its digest."""
    digests = [KeyNamer(store).digest(limit, key), *([key] if key.isascii() else [])]
    records = store.records(keys_space(limit), keys=digests)
    return read_state(records[0].value) if records else None


def is_parked(row: Row) -> bool:
    return row.state == "ready" and row.lane.startswith(LANE_PREFIX)


def place_in_line(store: Store, row: Row) -> Place | None:
    """None for a row that is not parked."""
    keys = decode_headers(row.headers).keys
    lane = find_lane(store, row.queue, keys) if is_parked(row) else None
    if lane is None:
        return None
    counts = store.counts(state="ready", lane=row.lane, before=(row.due, row.order))
    in_lane = sum(count.total for count in counts if count.queue == row.queue)
    board, places = Board(store), []
    for state in filter(None, map(board.find, keys)):
        ahead = in_lane + _turns_of_others(store, row, state.key, in_lane, state.waiting - lane.waiting)
        places.append(Place(state, ahead, state.expected_start(ahead, board.now)))
    return max(
        places, key=lambda place: (place.state.paused_by is not None, place.expected_at or 0), default=None
    )


def _turns_of_others(store: Store, row: Row, key: LimitKey, ahead: int, waiting_elsewhere: int) -> int:
    """Lanes under one key take turns, so each other lane goes first at most once for each row ahead."""
    if waiting_elsewhere <= 0:
        return 0
    lanes = lanes_under(store, row.queue, key, _LANES_COUNTED)
    names = [lane.name for lane in lanes]
    own = names.index(row.lane) if row.lane in names else len(names)
    others = [(lane.waiting, ahead + (index < own)) for index, lane in enumerate(lanes) if index != own]
    turns = sum(min(each) for each in others)
    if len(lanes) < _LANES_COUNTED:
        return turns
    return turns * waiting_elsewhere // max(1, sum(waiting for waiting, _ in others))
