"""The traces' story of a message, corrected by the store's truth."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ..bus import journal
from ..bus.controls.pauses import PAUSED_LANE
from ..bus.limits.inspection import is_parked
from ..bus.stores.contract import Store
from ..bus.transports.publishing import broker_queues
from ..collector.model import AttemptTrace, Outcome, State, Summary
from .sources import Sources
from .stored import StoredMessage
from .wording import key_name

# The states in which a queued message has a row.
IN_STORE: frozenset[State] = frozenset({"delayed", "queued", "throttled", "running", "retrying", "dead"})
LEFT_THE_STORE = "the store no longer has it, and no outcome was recorded"
WITH_THE_BROKER = "it was handed to RabbitMQ"
_JOURNAL_ENTRIES_READ = 200


def current_summaries(sources: Sources, summaries: list[Summary]) -> list[Summary]:
    """Each summary in the state that the store gives it; unchanged when the store is out of reach."""
    ids = [summary.id for summary in summaries if summary.queue is not None]
    rows = sources.store(lambda store: store.rows(ids=ids, limit=len(ids))) if ids else None
    if rows is None:
        return summaries
    now = sources.now()
    stored = {row.id: StoredMessage(row) for row in rows}
    departed = departures(sources, [summary for summary in summaries if summary.id not in stored])
    return [
        with_row(summary, stored[summary.id], now)
        if summary.id in stored
        else departed.get(summary.id, summary)
        for summary in summaries
    ]


def with_row(traced: Summary | None, stored: StoredMessage, now: float) -> Summary:
    row, keys = stored.row, stored.headers.keys
    summary = traced or stored.summary()
    if row.attempts > summary.attempts or (stored.headers.history and not summary.error_type):
        summary = replace(
            stored.summary(), preview=summary.preview, wait=summary.wait, release=summary.release
        )
    changes: dict[str, Any] = {
        "queue": row.queue,
        "reason": None,
        "due_at": None,
        "keys": keys or summary.keys,
    }
    match row.state:
        case "dead":
            changes |= {"state": "dead", "reason": stored.reason, "updated_at": row.due}
        case "removed":
            done = "removed" if stored.headers.cancelled_due is None else "cancelled"
            reason = summary.reason if summary.state == "discarded" else f"{done} by an operator"
            changes |= {"state": "discarded", "reason": reason, "updated_at": row.due}
        case "leased" if row.due > now:
            changes |= {"state": "running", "worker": row.owner}
        case "leased":
            reason = f"worker {row.owner} went silent while holding it"
            changes |= {"state": "unknown", "reason": reason, "worker": row.owner}
        case "ready" if is_parked(row):
            names = " and ".join(map(key_name, keys))
            changes |= {"state": "throttled", "reason": f"waiting under {names}", "due_at": row.due}
        case "ready" if stored.reason:
            changes |= {"state": "retrying", "reason": stored.reason, "due_at": row.due}
        case "ready" if row.lane.startswith(PAUSED_LANE):
            changes |= {"state": "queued", "reason": "its type is paused", "due_at": row.due}
        case "ready":
            changes |= {"state": "delayed" if row.due > now else "queued", "due_at": row.due}
    return replace(summary, **changes)


def belongs_in_store(summary: Summary) -> bool:
    """The sync transport names a queue, but runs and retries in its caller with no row."""
    in_caller = summary.state in ("running", "retrying") and summary.worker is None
    return summary.queue is not None and summary.state in IN_STORE and not in_caller


def departures(sources: Sources, rowless: Iterable[Summary]) -> dict[str, Summary]:
    """What became of messages that the traces place in the store, where they no longer are.

    A success is in the journal until it is in the traces, so reading the two in that order misses none.
    """
    expected = {s.id: s for s in rowless if belongs_in_store(s)}
    if not expected:
        return {}
    successes = sources.store(lambda store: _journaled_successes(store, expected)) or {}
    latest = expected | (sources.traces(lambda traces: traces.summaries(list(expected))) or {})
    brokers = sources.store(broker_queues) or set()
    return {
        summary.id: replace(summary, reason=WITH_THE_BROKER)
        if summary.state == "queued" and summary.queue in brokers and summary.id not in successes
        else _departed(summary, successes.get(summary.id))
        for summary in latest.values()
    }


def current_attempts(
    traced: list[AttemptTrace], stored: StoredMessage | None, summary: Summary
) -> list[AttemptTrace]:
    """The traces' attempts, with the failures that only the row has, and none running that is not."""
    attempts = {attempt.number: attempt for attempt in traced}
    for failed in stored.attempts() if stored else ():
        known = attempts.get(failed.number)
        if known is None or known.outcome == "running":
            attempts[failed.number] = failed
        elif not known.failures:
            attempts[failed.number] = replace(known, failures=failed.failures)
    last = max(attempts, default=0)
    return [
        _unfinished(attempt, summary, stored) if number == last and attempt.duration is None else attempt
        for number, attempt in sorted(attempts.items())
    ]


def _unfinished(attempt: AttemptTrace, summary: Summary, stored: StoredMessage | None) -> AttemptTrace:
    if summary.state == "succeeded" and attempt.number == summary.attempts:
        return replace(attempt, outcome="succeeded", duration=summary.duration)
    held = stored is None or stored.row.owner == attempt.worker
    outcome: Outcome = "running" if summary.state == "running" and held else "lost"
    return replace(attempt, outcome=outcome)


def _journaled_successes(store: Store, wanted: dict[str, Summary]) -> dict[str, journal.Success]:
    records = store.records(journal.SPACE, descending=True, limit=_JOURNAL_ENTRIES_READ)
    successes = (success for record in records for success in journal.read_entry(record).successes)
    return {success.id: success for success in successes if success.id in wanted}


def _departed(summary: Summary, success: journal.Success | None) -> Summary:
    if summary.state not in IN_STORE:
        return summary
    if success is None:
        return replace(summary, state="unknown", reason=LEFT_THE_STORE, due_at=None)
    return replace(
        summary,
        state="succeeded",
        reason=None,
        due_at=None,
        attempts=success.attempt,
        duration=success.duration,
        updated_at=success.started_at + success.duration,
    )
