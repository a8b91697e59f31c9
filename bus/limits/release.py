"""What the limiter learns when a message's run ends, or never starts."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ..messages.headers import Headers, LimitKey
from ..stores.contract import Row, Store
from .board import Board, find_lane
from .uniqueness import let_go


class Charge(Struct, frozen=True):
    key: LimitKey
    noted_at: float
    cost: int


class Release(Struct, frozen=True):
    message_id: str
    headers: Headers
    ending: Literal["succeeded", "ended", "returns"]
    """`returns`: it stays in the store to run again."""
    duration: float | None = None
    tripped: Sequence[str] = ()
    """The breakers for which this was a failure."""
    pause: tuple[str, float] | None = None
    """A limit, and until when this message's key there is to rest."""
    refunds: Sequence[Charge] = ()


def release(store: Store, releases: Sequence[Release]) -> None:
    """Before the messages are settled, so that a pause is in force by the time that they can be claimed."""
    while True:
        board = Board(store)
        for each in releases:
            _apply(board, each)
        if board.commit():
            return


def leave_lanes(store: Store, rows: Sequence[tuple[Row, Headers]]) -> None:
    """Correct the counts for parked rows that an operator has taken away."""
    leaving: dict[tuple[str, tuple[LimitKey, ...]], int] = {}
    for row, headers in rows:
        leaving[row.queue, headers.keys] = leaving.get((row.queue, headers.keys), 0) + 1
    for (queue, keys), count in leaving.items():
        while True:
            board = Board(store)
            states = [state for key in keys if (state := board.find(key))]
            if lane := find_lane(store, queue, keys):
                board.count_waiting(lane, -count)
                board.list_lane(lane)
            for state in states:
                board.wake(state)
            if board.commit():
                break


def _apply(board: Board, each: Release) -> None:
    for key in each.headers.keys:
        if state := board.find(key):
            failed = False if each.ending == "succeeded" else (key.limit in each.tripped or None)
            state.release(each.message_id, each.duration, failed, board.now)
            for charge in each.refunds:
                if charge.key.digest == key.digest:
                    state.refund(charge.noted_at, charge.cost)
            if each.pause and each.pause[0] == key.limit:
                state.paused_until = max(state.paused_until, each.pause[1])
            if state.terms.kind != "rate" or each.refunds:
                board.wake(state)
    if each.ending != "returns":
        ended = [key for key in each.headers.unique if not (key.whole_ttl and each.ending == "succeeded")]
        board.changes += let_go(board.store, each.message_id, ended)
