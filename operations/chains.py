"""Chains as rows of steps: those reached from the traces, and those to come from the store."""

from typing import get_args

from msgspec import Struct

from ..bus.chains.stored import upcoming_types
from ..bus.messages.ids import time_of
from ..collector.model import ChainState, Summary
from ..collector.reading import relations
from ..collector.storage.chains import chain_state
from .inputs import InputError, check_page_size, clean_id
from .reconcile import current_summaries, with_row
from .sources import Sources
from .stored import StoredMessage

FILTERS = ("running", "stalled", *get_args(ChainState)[1:])
STEPS_IN_A_ROW = 7
STEPS_ON_A_PAGE = 100
# Few enough that a page opens with its current step in view.
_MOST_STEPS_BEFORE = 5


class Step(Struct, frozen=True):
    position: int
    """Counts from 0."""
    type: str | None
    """None when neither source has it any longer."""
    message: Summary | None
    """None for a step that has not been reached."""


class ChainView(Struct, frozen=True, kw_only=True):
    id: str
    state: ChainState
    stalled: bool
    length: int
    front: Summary
    """The furthest step that it has reached."""
    position: int
    death: int | None
    """Set while the front is a dead letter, whose retry resumes the chain."""
    steps: list[Step]
    """A stretch of them, when there are many."""
    on_error: str | None
    on_error_message: Summary | None
    """The latest that the front has set off."""
    started_at: float
    missing: tuple[str, ...] = ()


class ChainList(Struct, frozen=True, kw_only=True):
    items: list[ChainView]
    """Newest first."""
    next: str | None
    counts: dict[str, int]
    """Of the running, the stalled and the failed."""
    missing: tuple[str, ...] = ()


def chain_list(sources: Sources, state: str = "", cursor: str | None = None, limit: int = 20) -> ChainList:
    check_page_size(limit)
    if (state := state.strip().lower()) and state not in FILTERS:
        raise InputError(f"{state[:60]!r} is not a state of a chain. They are {', '.join(FILTERS)}.")
    now = sources.now()
    fronts = sources.query(relations.read_chain_fronts, state, clean_id(cursor or "~"), limit + 1, now) or []
    counts = {each: sources.query(relations.count_chains, each, now) or 0 for each in FILTERS[:3]}
    items = [
        _view(sources, front, STEPS_IN_A_ROW, None) for front in current_summaries(sources, fronts[:limit])
    ]
    return ChainList(
        items=items,
        next=items[-1].id if len(fronts) > limit else None,
        counts=counts,
        missing=sources.missing,
    )


def chain_view(
    sources: Sources,
    pasted: str,
    *,
    first: int | None = None,
    count: int = STEPS_ON_A_PAGE,
    around: int | None = None,
) -> ChainView | None:
    """`count` steps from `first`, or else around the step `around`, or else around the front."""
    front = sources.query(relations.read_chain_front, clean_id(pasted))
    if front is None:
        return None
    if around is not None:
        first = around - count // 2
    return _view(sources, current_summaries(sources, [front])[0], count, first)


def _view(sources: Sources, front: Summary, count: int, first: int | None) -> ChainView:
    chain_id, position, now = front.chain_id or front.id, front.chain_position or 0, sources.now()
    rows = sources.store(lambda store: store.rows(ids=[front.id])) or []
    length = max(
        [
            front.chain_length or 1,
            *(with_row(None, StoredMessage(row), now).chain_length or 1 for row in rows),
        ]
    )
    if first is None:
        first = position - min(count // 2, _MOST_STEPS_BEFORE)
    start = max(0, min(first, length - count))
    shown = range(start, min(start + count, length))
    traced = sources.query(relations.read_steps, chain_id, shown) or {}
    reached = traced | {position: front}
    # The store's list starts after the step that it holds, which the traces may not have reached yet.
    wanted = range(max(start, position + 1), shown.stop) if rows else range(0)
    types = (
        sources.store(lambda store: upcoming_types(store, chain_id, wanted.start - position - 1, len(wanted)))
        if wanted
        else None
    )
    coming = dict(zip(wanted, types or (), strict=False))
    on_error, sent = sources.query(relations.read_on_error, front.id) or (None, None)
    state = chain_state(front.state, position, length)
    return ChainView(
        id=chain_id,
        state=state,
        stalled=state == "running"
        and now - max(front.updated_at, front.due_at or 0) > relations.STALLED_AFTER,
        length=length,
        front=front,
        position=position,
        death=next((row.deaths for row in rows if row.state == "dead"), None),
        steps=[
            Step(at, reached[at].type, reached[at]) if at in reached else Step(at, coming.get(at), None)
            for at in shown
        ],
        on_error=on_error,
        on_error_message=current_summaries(sources, [sent])[0] if sent else None,
        started_at=time_of(chain_id),
        missing=sources.missing,
    )
