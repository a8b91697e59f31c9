"""The rest of a chain in the store: a record for each step not yet reached, in a space of the chain's own.

Only the current step is a row. Its lease guards every change here, and a step costs the same however
long the chain is.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .. import signals
from ..handling.context import Context
from ..handling.settle import Settlement
from ..limits.uniqueness import Locks
from ..messages.envelope import Envelope
from ..messages.headers import ChainLink, Headers
from ..messages.ids import new_id
from ..sending.parcels import Outgoing
from ..stores.contract import Change, Drop, Put, Record, Store
from .chain import failure_of, link_of

ON_ERROR_SPACE = "chain-errors"
_ALL = 2**31


class StoredStep(Struct, frozen=True, array_like=True):
    queue: str | None
    """None for an inline step, which rides the queue of the step before it."""
    headers: Headers
    body: bytes


_decode = msgspec.json.Decoder(StoredStep).decode


def store_rest(chain_id: str, steps: Sequence[StoredStep], on_error: StoredStep | None) -> list[Put]:
    fallback = [Put(Record(ON_ERROR_SPACE, chain_id, msgspec.json.encode(on_error)))] if on_error else []
    return _ranked(chain_id, steps, 0) + fallback


def with_true_length(step: Envelope, rest: Sequence[Put]) -> Envelope:
    """Sending middleware may have dropped some of the later steps."""
    link, kept = link_of(step), sum(put.record.space != ON_ERROR_SPACE for put in rest)
    return step.with_headers(chain=replace(link, length=link.position + 1 + kept))


def waiting_steps(store: Store, chain_id: str) -> list[StoredStep]:
    """The steps not yet reached, in order, and then the `on_error`."""
    records = store.records(_space(chain_id), limit=_ALL) + store.records(ON_ERROR_SPACE, keys=[chain_id])
    return [_decode(record.value) for record in records]


def upcoming_types(store: Store, chain_id: str, skipped: int, limit: int) -> list[str]:
    records = store.records(_space(chain_id), limit=skipped + limit)[skipped:]
    return [_decode(record.value).headers.type for record in records]


def keep_added_steps(
    store: Store, step: Envelope, succeeded: Sequence[Context]
) -> tuple[Envelope, Settlement]:
    """Steps that handlers have added stay, even when the step runs again for a handler that failed."""
    link, puts = _with_added_steps(store, step, succeeded)
    return (step.with_headers(chain=link) if puts else step), Settlement([*puts], [])


def advance(store: Store, step: Envelope, succeeded: Sequence[Context]) -> Settlement:
    """What commits with a step's acknowledgement."""
    link, puts = _with_added_steps(store, step, succeeded)
    step, now = step.with_headers(chain=link), store.now()
    candidates = [*store.records(_space(link.id), limit=1), *(put.record for put in puts)]
    if not candidates:
        completed = (signals.chain_completed, signals.ChainEvent(step, now, None))
        return Settlement([Drop(ON_ERROR_SPACE, link.id)] if link.on_error else [], [completed])
    record = min(candidates, key=lambda each: each.rank)
    # A server's crash can undo this commit after the next step has run. It then runs again under the same id.
    next_link = replace(link, position=link.position + 1)
    following, sending = _activate(store, record, record.key, step, now, chain=next_link)
    advanced = (signals.chain_advanced, signals.ChainEvent(step, now, following))
    return Settlement([*puts, Drop(record.space, record.key)], [advanced]) + sending


def after_death(store: Store, death: signals.DeadLettered) -> Settlement:
    """What commits with a dead letter. The rest stays, so that retrying the step resumes the chain."""
    step = death.envelope
    if step.headers.chain is None:
        return Settlement([], [])
    following, sending = None, Settlement([], [])
    for record in store.records(ON_ERROR_SPACE, keys=[step.headers.chain.id]):
        failure = failure_of(step, death.attempt)
        following, sending = _activate(store, record, new_id(), step, death.at, failure=failure)
    return Settlement([], [(signals.chain_failed, signals.ChainEvent(step, death.at, following))]) + sending


def abandon(store: Store, link: ChainLink | None) -> list[Change]:
    """What goes when a chain's current step is deleted for good."""
    if link is None:
        return []
    rest = store.records(_space(link.id), limit=_ALL)
    return [Drop(ON_ERROR_SPACE, link.id), *(Drop(record.space, record.key) for record in rest)]


def _space(chain_id: str) -> str:
    return f"chain/{chain_id}"


def _ranked(chain_id: str, steps: Sequence[StoredStep], first_rank: float) -> list[Put]:
    return [
        Put(Record(_space(chain_id), new_id(), msgspec.json.encode(step), first_rank + index))
        for index, step in enumerate(steps)
    ]


def _with_added_steps(
    store: Store, step: Envelope, succeeded: Sequence[Context]
) -> tuple[ChainLink, list[Put]]:
    link = link_of(step)
    edits = [context.edits for context in succeeded if context.edits]
    if not edits:
        return link, []
    prepended = [added for each in reversed(edits) for added in each.prepended]
    appended = [added for each in edits for added in each.appended]
    ends = [store.records(_space(link.id), descending=last, limit=1) for last in (False, True)]
    first, last = (records[0].rank if records else 0 for records in ends)
    puts = _ranked(link.id, prepended, first - len(prepended)) + _ranked(link.id, appended, last + 1)
    return replace(link, length=link.length + len(puts)), puts


def _activate(
    store: Store, record: Record, message_id: str, cause: Envelope, now: float, **facts: object
) -> tuple[str, Settlement]:
    step = _decode(record.value)
    headers = replace(
        step.headers,
        dispatched_at=now,
        parent_id=cause.id,
        flow_id=cause.flow_id,
        trace=cause.headers.trace and cause.headers.trace.following(cause.id),
        riding=step.queue is None,
        **facts,
    )
    outgoing = Outgoing(Envelope(message_id, None, headers, step.queue or cause.queue, step.body))
    dispatched = (signals.dispatched, signals.Dispatched(outgoing.envelope, now))
    return outgoing.envelope.id, Settlement(
        outgoing.changes(now, Locks(store)), [dispatched, outgoing.fate(now)]
    )
