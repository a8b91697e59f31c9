"""The limiter's records, read and changed as one guarded group.

Messages that need the same keys wait in one *lane* of their queue. A lane is listed under one of its keys,
the one that last held it up, and each key with lanes has one entry in its queue's *agenda*: when to look at
it next. So a wake-up costs the same however many messages, or lanes, wait behind a key.

A key's version guards its agenda entries and its lanes: whoever changes those has read the key first, and
writes it in the same group.
"""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from ..diagnostics.redaction import MASK
from ..messages.headers import LimitKey
from ..stores.contract import Change, Drop, Put, Record, Store
from .definitions import Terms
from .state import KeyState

LANE_PREFIX = "limited/"
_LONGEST_SLEEP = 3600.0
_HELD_RANK = 1e9


class Lane(Struct, array_like=True):
    queue: str
    keys: tuple[LimitKey, ...]
    waiting: int
    under: int
    """The index of the key under which it is listed."""
    served_at: float
    """Lanes take turns, so that one customer's backlog cannot starve another under a shared key."""

    @property
    def name(self) -> str:
        return lane_name(self.keys)


read_state = msgspec.json.Decoder(KeyState).decode
read_key = msgspec.json.Decoder(LimitKey).decode
_read_lane = msgspec.json.Decoder(Lane).decode
_encode = msgspec.json.encode


def lane_name(keys: Sequence[LimitKey]) -> str:
    return LANE_PREFIX + "+".join(sorted(key.digest for key in keys))


def keys_space(limit: str) -> str:
    return f"limit/{limit}"


def agenda_space(queue: str) -> str:
    return f"agenda/{queue}"


def lanes_under(store: Store, queue: str, key: LimitKey, limit: int) -> list[Lane]:
    return [_read_lane(record.value) for record in store.records(_lanes_space(queue, key), limit=limit)]


def find_lane(store: Store, queue: str, keys: Sequence[LimitKey]) -> Lane | None:
    for key in keys:
        for record in store.records(_lanes_space(queue, key), keys=[lane_name(keys)]):
            return _read_lane(record.value)
    return None


def _lanes_space(queue: str, key: LimitKey) -> str:
    return f"lanes/{queue}/{key.digest}"


class Board:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.now = store.now()
        self.changes: list[Change] = []
        self._states: dict[str, tuple[KeyState, int]] = {}

    def find(self, key: LimitKey) -> KeyState | None:
        if key.digest not in self._states:
            for record in self.store.records(keys_space(key.limit), keys=[key.digest]):
                self._states[key.digest] = read_state(record.value), record.version
        return self._states[key.digest][0] if key.digest in self._states else None

    def has_read(self, key: LimitKey) -> bool:
        return key.digest in self._states

    def state(self, key: LimitKey, terms: Terms) -> KeyState:
        """The key's state; `terms` are those of a new one."""
        state = self.find(key)
        if state is None:
            state = KeyState(key, terms)
            self._states[key.digest] = state, 0
        # One type may show in the clear what another knows to be secret.
        if key.label.startswith(MASK):
            state.key = key
        return state

    def count_waiting(self, lane: Lane, change: int) -> None:
        lane.waiting = max(0, lane.waiting + change)
        for key in lane.keys:
            if state := self.find(key):
                state.waiting = max(0, state.waiting + change)
                state.waiting_since = state.waiting_since if state.waiting else None
                state.sample(self.now)

    def list_lane(self, lane: Lane) -> None:
        key = lane.keys[lane.under]
        self.changes.append(
            Put(Record(_lanes_space(lane.queue, key), lane.name, _encode(lane), lane.served_at))
        )

    def unlist_lane(self, lane: Lane) -> None:
        self.changes.append(Drop(_lanes_space(lane.queue, lane.keys[lane.under]), lane.name))

    def look_at(self, state: KeyState, queue: str, when: float) -> None:
        state.queues.add(queue)
        when = min(when, self.now + _LONGEST_SLEEP)
        self.changes.append(Put(Record(agenda_space(queue), state.key.digest, _encode(state.key), when)))

    def wake(self, state: KeyState) -> None:
        for queue in list(state.queues):
            self.look_at(state, queue, self.now)

    def stop_looking(self, key: LimitKey, queue: str) -> None:
        if state := self.find(key):
            state.queues.discard(queue)
            self.changes.append(Drop(agenda_space(queue), key.digest))
        else:
            # Guarded by the key's absence, since whoever parks a message there creates it.
            self.changes += [
                Drop(keys_space(key.limit), key.digest, 0),
                Drop(agenda_space(queue), key.digest),
            ]

    def commit(self, *, durable: bool = False) -> bool:
        """False when someone else was first, and nothing has changed."""
        return not self.store.commit([[*self._guarded_states(), *self.changes]], durable=durable)

    def _guarded_states(self) -> Iterator[Put]:
        for state, version in self._states.values():
            # Keys that need an operator come first, so that none is missed; then the largest backlog.
            is_held = state.is_tripped or state.paused_by is not None
            rank = is_held * _HELD_RANK + state.waiting + state.is_shut(self.now) / 2
            expires = state.expires(self.now)
            yield Put(
                Record(keys_space(state.key.limit), state.key.digest, _encode(state), rank, expires), version
            )
