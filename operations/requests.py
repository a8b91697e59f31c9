"""What the toolbar shows: a page's requests, each with its dispatches, their effects, and hints."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from ..bus.quantities import format_duration
from ..bus.workers.roster import live_workers
from ..collector import Collector
from ..collector.model import State, Summary, Trace
from ..collector.reading.requests import Effects, read_descendants, read_effects
from ..collector.storage.requests import (
    DispatchNote,
    RequestRecord,
    read_latest_requests,
    read_profiles,
    read_redirects,
    read_requests,
)
from .wording import short_name

LOOP_FROM = 10
SLOW_INLINE = 0.1
MOST_LISTED = 20
_MOST_DESCENDANTS = 200
_SHOWN_UNDER_EACH = 12
PENDING: tuple[State, ...] = ("held", "delayed", "queued", "throttled", "running", "retrying")
FAILED: tuple[State, ...] = ("failed", "dead")


class Totals(Struct, frozen=True, kw_only=True):
    messages: int
    pending: int
    failed: int
    states: dict[State, int]
    handler_time: float


class Entry(Struct, frozen=True):
    trace: Trace
    note: DispatchNote
    descendants: list[tuple[int, Summary]]
    """Those that ran elsewhere, each with its depth."""
    more_descendants: int


class RequestView(Struct, frozen=True, kw_only=True):
    record: RequestRecord
    totals: Totals
    hints: list[str]
    entries: list[Entry] = []
    unlisted: int = 0
    """Messages of the request that have no entry, as most of a long loop's have not."""
    profiles: list[tuple[str, str]] = []


def totals_of(effects: list[Effects]) -> Totals:
    states = sum((Counter(each.states) for each in effects), Counter[State]())
    return Totals(
        messages=states.total(),
        pending=sum(states[state] for state in PENDING),
        failed=sum(states[state] for state in FAILED),
        states=dict(states),
        handler_time=sum(each.handler_time for each in effects),
    )


def recent_requests(collector: Collector, limit: int = 50) -> list[RequestView]:
    with collector.traces.reading() as connection:
        records = read_latest_requests(connection, limit)
        effects = read_effects(connection, [record.id for record in records])
    return [
        RequestView(record=record, totals=totals_of([effects[record.id]]), hints=[]) for record in records
    ]


def request_views(collector: Collector, ids: list[str]) -> tuple[list[RequestView], Totals]:
    """These requests and the redirects that led to them, oldest first; and the totals of them all."""
    with collector.traces.reading() as connection:
        ids = [*ids[:1], *ids[1:][-MOST_LISTED:]]
        records = read_requests(
            connection, [each for last in ids for each in (*read_redirects(connection, last), last)]
        )
        effects = read_effects(connection, [record.id for record in records])
        found = [
            (
                record,
                read_descendants(connection, record.id, _MOST_DESCENDANTS),
                read_profiles(connection, record.id),
            )
            for record in records
        ]
    views = []
    for record, descendants, profiles in found:
        entries, totals = _entries(collector, record, descendants), totals_of([effects[record.id]])
        views.append(
            RequestView(
                record=record,
                totals=totals,
                hints=[*_hints(record, entries), *_unserved(collector, effects[record.id])],
                entries=entries,
                unlisted=max(0, totals.messages - sum(1 + len(entry.descendants) for entry in entries)),
                profiles=profiles,
            )
        )
    return views, totals_of(list(effects.values()))


def _entries(collector: Collector, record: RequestRecord, others: list[Summary]) -> list[Entry]:
    notes = {note.id: note for note in record.dispatches}
    # A failure gets an entry of its own, even from the part of a loop that is left out.
    failed = [each.id for each in others if each.state in FAILED and each.id not in notes]
    notes |= {each: DispatchNote(each) for each in failed[:MOST_LISTED]}
    children: defaultdict[str | None, list[Summary]] = defaultdict(list)
    for other in others:
        if other.id not in notes:
            children[other.parent_id].append(other)

    def below(parent_id: str, depth: int) -> Iterator[tuple[int, Summary]]:
        for child in children[parent_id]:
            yield depth, child
            yield from below(child.id, depth + (not child.chain_id))

    traces = filter(None, map(collector.traces.message, sorted(notes)))
    lines = [(trace, list(below(trace.summary.id, 0))) for trace in traces]
    return [
        Entry(
            trace, notes[trace.summary.id], under[:_SHOWN_UNDER_EACH], max(0, len(under) - _SHOWN_UNDER_EACH)
        )
        for trace, under in lines
    ]


def _hints(record: RequestRecord, entries: list[Entry]) -> Iterator[str]:
    for site in record.sites:
        if site.calls >= LOOP_FROM:
            yield (
                f"{short_name(site.type)} was dispatched {site.calls:,} times from one line. "
                "bus.dispatch_many stores a batch in one commit."
            )
    slowest: dict[str, float] = {}
    for attempt in (
        attempt for entry in entries for attempt in entry.trace.attempts if attempt.worker is None
    ):
        for handler in attempt.handlers:
            slowest[handler.name] = max(handler.duration, slowest.get(handler.name, 0))
    noted_here = {name for note in record.dispatches for name in note.results}
    for name, duration in slowest.items():
        if duration >= SLOW_INLINE and name in noted_here:
            yield (
                f"{short_name(name)} kept the request waiting for {format_duration(duration)}. "
                "Route its message to a queue, unless you need its result."
            )


def _unserved(collector: Collector, effects: Effects) -> Iterator[str]:
    if effects.waiting_on:
        served = {
            queue for bus in collector.buses for worker in live_workers(bus.store) for queue in worker.queues
        }
        for queue in sorted(effects.waiting_on - served):
            yield f"No worker serves the queue {queue}. Start one: buslens worker app:bus"
