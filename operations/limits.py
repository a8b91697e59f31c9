"""Each limit and its keys: those held shut, then the largest backlog. Only a page of keys is ever read."""

import math
import re
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import asdict

from ..bus.limits.inspection import KnownLimit, key_states, known_limits
from ..bus.limits.state import SAMPLE_EVERY, SAMPLES_KEPT, KeyState
from ..bus.messages.headers import LimitKey
from ..bus.stores.contract import Store
from .inputs import BadCursor, InputError, check_page_size, resolve_name
from .names import key_as_typed
from .sources import Sources


class KeyView(Struct, frozen=True, kw_only=True):
    limit: str
    digest: str
    label: str
    """The key, masked if it is a secret."""
    used: int
    """Starts in the window, slots in use, or a breaker's failures in a row."""
    allowed: int
    waiting: int
    oldest_wait: float | None
    next_free_at: float | None
    """Now, when there is room. None while it depends on an operator, or on a running message."""
    drains_in: float | None
    paused_by: str | None
    paused_until: float | None
    """Set while a handler has paused it."""
    open: bool
    """Its breaker has tripped."""
    admitted_history: list[int]
    waiting_history: list[int]
    """For each 20 seconds of the last 10 minutes."""

    @property
    def is_shut(self) -> bool:
        return self.open or self.paused_by is not None or self.paused_until is not None


class LimitView(KnownLimit, frozen=True):
    keys: list[KeyView]
    next: str | None


class LimitList(Struct, frozen=True, kw_only=True):
    items: list[LimitView]
    at: float
    missing: tuple[str, ...] = ()


def page_of_key(key: LimitKey) -> str:
    """Its path within the dashboard."""
    return "/limits?" + urlencode({"limit": key.limit, "key": key.digest})


def limit_list(
    sources: Sources,
    *,
    name: str | None = None,
    key: str | None = None,
    cursor: str | None = None,
    count: int = 10,
) -> LimitList:
    """`key` is a key itself or its digest. A cursor goes on through the keys of the limit `name`."""
    check_page_size(count)
    if cursor and not name:
        raise InputError("A cursor belongs to one limit. Name that limit too.")
    after, now = _read_cursor(cursor) if cursor else None, sources.now()

    def read(store: Store) -> list[LimitView]:
        limits = {limit.name: limit for limit in known_limits(store)}
        chosen = [limits[resolve_name(name, limits, "limit")]] if name else limits.values()
        views = [
            _found(store, limit, key, now) if key else _page(store, limit, after, count, now)
            for limit in chosen
        ]
        return sorted(views, key=lambda view: -sum(each.waiting + each.is_shut / 2 for each in view.keys))

    return LimitList(items=sources.store(read) or [], at=now, missing=sources.missing)


def _found(store: Store, limit: KnownLimit, key: str, now: float) -> LimitView:
    state = key_as_typed(store, limit.name, key)
    return LimitView(**asdict(limit), keys=[_key_view(state, now)] if state else [], next=None)


def _page(
    store: Store, limit: KnownLimit, after: tuple[float, str] | None, count: int, now: float
) -> LimitView:
    found = key_states(store, limit.name, after=after, count=count + 1)
    following = "{!r}_{}".format(*found[count - 1][1]) if len(found) > count else None
    return LimitView(
        **asdict(limit), keys=[_key_view(state, now) for state, _ in found[:count]], next=following
    )


def _read_cursor(cursor: str) -> tuple[float, str]:
    if not (match := re.fullmatch(r"(\d{1,15}\.\d)_([0-9a-f]{16})", cursor.strip())):
        raise BadCursor(cursor)
    return float(match[1]), match[2]


def _key_view(state: KeyState, now: float) -> KeyView:
    ready_at = state.ready_at(now)
    waits_for_a_slot = bool(state.holders) and ready_at > max(now, state.paused_until)
    last_start = (
        state.expected_start(state.waiting - 1, now) if state.waiting and not state.is_tripped else None
    )
    admitted, waiting = _history(state, now)
    return KeyView(
        **asdict(state.key),
        used=state.used(now),
        allowed=state.terms.allowed,
        waiting=state.waiting,
        oldest_wait=max(0.0, now - state.waiting_since) if state.waiting and state.waiting_since else None,
        next_free_at=None if math.isinf(ready_at) or waits_for_a_slot else ready_at,
        drains_in=None if last_start is None else max(0.0, last_start - now),
        paused_by=state.paused_by,
        paused_until=state.paused_until if state.paused_until > now else None,
        open=state.is_tripped,
        admitted_history=admitted,
        waiting_history=waiting,
    )


def _history(state: KeyState, now: float) -> tuple[list[int], list[int]]:
    """A stretch with no sample had no start, and as many waiting as the one before it."""
    first = int(now // SAMPLE_EVERY) - SAMPLES_KEPT + 1
    admitted, waiting = [0] * SAMPLES_KEPT, [0] * SAMPLES_KEPT
    for sample in state.samples:
        index = min(int(sample.at // SAMPLE_EVERY) - first, SAMPLES_KEPT - 1)
        if index >= 0:
            admitted[index] += sample.admitted
        waiting[max(index, 0) :] = [sample.waiting] * (SAMPLES_KEPT - max(index, 0))
    return admitted, waiting
