"""The rules. Each gives findings, or says that it lacks the evidence to decide."""

from collections.abc import Callable, Iterator
from sqlite3 import Connection
from urllib.parse import urlencode

from msgspec import Struct

from ...bus.messages.headers import LimitKey
from ...bus.quantities import format_duration
from ...bus.schedules.state import read_schedules
from ...bus.workers.roster import known_workers
from ...collector.model import Group
from ...collector.reading.groups import read_extents, read_group
from ...collector.reading.relations import STALLED_AFTER, count_chains
from ...collector.search.grammar import term
from ...collector.storage.presence import read_workers
from ..inputs import MAX_PAGE_SIZE
from ..limits import KeyView, limit_list, page_of_key
from ..sources import Sources
from ..stats import QueueStats, Stats
from ..wording import counted, key_name, rate, short_name
from ..workers import health_of
from .findings import LATE_AFTER, Attention, Finding, Link, Undecided
from .incidents import read_incidents

RECENT = 900.0
_EXPORT_LATE_AFTER = 60.0
_NEW_FOR = 3600.0
_MOST_GROUPS = 10
_MOST_KEYS = 10
_GROWING_FROM = 20
_GROWING_FOR = 20.0
# A worker marks the traces about every 11 seconds.
_UNHEARD_AFTER = 45.0

Verdicts = Iterator[Finding | Undecided]


class _Evidence(Struct, frozen=True):
    sources: Sources
    stats: Stats
    late_after: float

    def ago(self, at: float) -> str:
        return f"{format_duration(max(1, round(self.stats.at - at)))} ago"


def attention(sources: Sources, stats: Stats, late_after: float = LATE_AFTER) -> Attention:
    evidence = _Evidence(sources, stats, late_after)
    verdicts = [verdict for rule in _RULES for verdict in rule(evidence)]
    findings = [each for each in verdicts if isinstance(each, Finding)]
    return Attention(
        findings=sorted(findings, key=lambda finding: finding.severity != "fault"),
        undecided=frozenset(each.id for each in verdicts if isinstance(each, Undecided)),
        at=stats.at,
    )


def _failures(evidence: _Evidence) -> Verdicts:
    """A group's incident lasts until it has no dead letters, however long ago it last grew."""
    now, dead = evidence.stats.at, evidence.stats.dead

    def read(connection: Connection) -> tuple[list[Group], list[str]]:
        extents = read_extents(connection)
        extents.sort(key=lambda extent: (extent.last_at <= now - RECENT, -extent.size))
        recent = [extent for extent in extents[:_MOST_GROUPS] if extent.last_at > now - RECENT]
        others = [extent.id for extent in extents[len(recent) :]]
        return [read_group(connection, extent, now) for extent in recent], others

    if (found := evidence.sources.query(read)) is None:
        yield Undecided("failures")
    growing, others = found or ([], [])
    yield from (_failure_group(evidence, group) for group in growing)
    yield from (Undecided(f"failures:{group}") for group in others)
    if (others or not growing) and (older := dead - sum(group.count for group in growing)) > 0:
        yield Finding(
            id="dead",
            severity="warning",
            text=f"{counted(older, 'other dead letter' if growing else 'dead letter')} to look at",
            cure="Each is kept until someone retries or removes it.",
            links=(Link("Dead letters", "/dead-letters"),),
        )


def _failure_group(evidence: _Evidence, group: Group) -> Finding:
    latest, is_new = group.latest, group.first_at > evidence.stats.at - _NEW_FOR
    cause = f"{short_name(latest.error_type or 'an error')} in {short_name(latest.type)}"
    since = (
        f"the first {evidence.ago(group.first_at)}" if is_new else f"the latest {evidence.ago(group.last_at)}"
    )
    return Finding(
        id=f"failures:{group.id}",
        severity="fault",
        text=f"{'New' if is_new else 'Growing'} failure: {cause}",
        detail=(latest.error_message or "")[:200],
        cure=f"{counted(group.count, 'dead letter')}, {since}.",
        links=(Link("Open the group", f"/dead-letters/groups/{group.id}"),),
    )


def _queues(evidence: _Evidence) -> Verdicts:
    if evidence.sources.store(lambda store: True) is None:
        yield from map(Undecided, ("no-worker", "late"))
    for queue in evidence.stats.queues:
        yield from _queue(evidence, queue)


def _queue(evidence: _Evidence, queue: QueueStats) -> Verdicts:
    links = (
        Link("Queues", "/queues"),
        Link.search("Messages", f"{term('queue', queue.name)} state:queued,throttled,retrying"),
    )
    behind, name = queue.oldest_queued or 0.0, queue.name
    if queue.is_stranded:
        yield Undecided(f"late:{name}")
        yield Finding(
            id=f"no-worker:{name}",
            severity="fault",
            text=f"{name} has {counted(queue.backlog, 'message')} waiting and no live worker",
            cure=f"Start one: buslens worker app:bus {name}",
            links=links,
        )
    elif behind > evidence.late_after:
        yield Finding(
            id=f"late:{name}",
            severity="fault",
            text=f"{name} is {format_duration(behind)} behind, with {queue.queued:,} queued",
            cure="Add workers or concurrency, or look for a handler that has slowed down.",
            links=links,
        )
    elif (
        queue.queued >= _GROWING_FROM
        and behind > _GROWING_FOR
        and (queue.rate_in or 0) > 1.1 * (queue.rate_out or 0)
    ):
        yield Finding(
            id=f"growing:{name}",
            severity="warning",
            text=f"The backlog of {name} is growing: {queue.queued:,} queued",
            cure=f"They arrive at {rate(queue.rate_in)}, and leave at {rate(queue.rate_out)}.",
            links=links,
        )


def _pauses(evidence: _Evidence) -> Verdicts:
    for pause in evidence.stats.pauses:
        yield Finding(
            id=f"paused:{pause.target}/{pause.name}",
            severity="warning",
            text=f"The {pause.target} {pause.name} is paused, with {pause.waiting:,} waiting",
            cure=f"{pause.actor} paused it {evidence.ago(pause.since)}.",
            links=(Link("Queues", "/queues"),),
        )


def _keys(evidence: _Evidence) -> Verdicts:
    """Held keys are listed first, so a second, longer read is needed only when they fill the first."""
    for limit in limit_list(evidence.sources, count=_MOST_KEYS).items:
        yield from map(_held_key, filter(_is_held, limit.keys))
        if not (limit.next and _is_held(limit.keys[-1])):
            continue
        rest = limit_list(evidence.sources, name=limit.name, cursor=limit.next, count=MAX_PAGE_SIZE).items
        if others := [_held_key(key) for each in rest for key in each.keys if _is_held(key)]:
            yield from (Undecided(finding.id) for finding in others)
            at_least = "At least " if len(others) == MAX_PAGE_SIZE else ""
            yield Finding(
                id=f"held:{limit.name}",
                severity="warning",
                text=f"{at_least}{counted(len(others), 'more key')} of {limit.name} open or paused",
                cure="They head the limit's list of keys.",
                links=(Link("Limits", "/limits?" + urlencode({"limit": limit.name})),),
            )


def _is_held(key: KeyView) -> bool:
    return key.open or key.paused_by is not None


def _held_key(key: KeyView) -> Finding:
    held = LimitKey(key.limit, key.digest, key.label)
    name, links = key_name(held), (Link("Limits", page_of_key(held)),)
    if key.open:
        return Finding(
            id=f"breaker:{key.digest}",
            severity="warning",
            text=f"The breaker {name} is open, with {key.waiting:,} waiting",
            cure=f"{counted(key.used, 'failure')} in a row opened it. A trial that succeeds closes it.",
            links=links,
        )
    return Finding(
        id=f"paused:{key.digest}",
        severity="warning",
        text=f"{name} is paused, with {key.waiting:,} waiting",
        cure=f"{key.paused_by} paused it.",
        links=links,
    )


def _workers(evidence: _Evidence) -> Verdicts:
    now, links = evidence.stats.at, (Link("Workers", "/workers"),)
    known = evidence.sources.store(known_workers) or []
    if lost := [each for each in known if health_of(each, now) == "lost" and each.at > now - RECENT]:
        yield Finding(
            id="lost",
            severity="warning",
            text=f"{counted(len(lost), 'worker')} lost in the last {format_duration(RECENT)}",
            detail=f"{lost[0].id} {lost[0].stop_reason or 'went silent'}",
            cure="Other workers take over the messages that a lost one held.",
            links=links,
        )
    heard = evidence.sources.query(read_workers, now - _UNHEARD_AFTER)
    settled = [
        each
        for each in evidence.stats.workers
        if not each.recording or each.started_at < now - _UNHEARD_AFTER
    ]
    if heard is not None and (unheard := [each for each in settled if each.id not in heard]):
        yield Finding(
            id="untraced",
            severity="warning",
            text=f"No traces arrive from {counted(len(unheard), 'live worker')}",
            detail=", ".join(each.id for each in unheard[:3]),
            cure="Give workers and the dashboard the same BUSLENS_TRACES."
            if unheard[0].recording
            else "Attach a collector to their bus: Collector().attach(bus).",
            links=links,
        )


def _chains(evidence: _Evidence) -> Verdicts:
    if stalled := evidence.sources.query(count_chains, "stalled", evidence.stats.at):
        yield Finding(
            id="stalled",
            severity="warning",
            text=f"{counted(stalled, 'chain')} stalled",
            cure=f"No step has moved for over {format_duration(STALLED_AFTER)}.",
            links=(Link("Chains", "/chains?state=stalled"),),
        )


def _schedules(evidence: _Evidence) -> Verdicts:
    for state, _ in (evidence.sources.store(read_schedules) or {}).values():
        if state.is_overdue(evidence.stats.at) or state.error:
            yield Finding(
                id=f"schedule:{state.name}",
                severity="fault",
                text=f"The schedule {state.name} "
                + ("cannot make its message" if state.error else f"was due {evidence.ago(state.next_at)}"),
                detail=state.error or "",
                cure="It is tried again."
                if state.error
                else "No live worker declares it. Start one, or forget the schedule.",
                links=(Link("Schedules", "/schedules"),),
            )


def _drops(evidence: _Evidence) -> Verdicts:
    health = evidence.stats.traces
    if health and health.last_drop_at and health.last_drop_at > evidence.stats.at - _NEW_FOR:
        yield Finding(
            id="dropped",
            severity="warning",
            text=f"The collector has dropped {counted(health.dropped_events, 'event')}",
            detail=f"The latest {evidence.ago(health.last_drop_at)}",
            cure="Messages are not affected, but some history is missing. Check the disk of the traces file.",
        )


def _export(evidence: _Evidence) -> Verdicts:
    export = evidence.stats.traces and evidence.stats.traces.export
    if export and export.waiting_since and export.waiting_since < evidence.stats.at - _EXPORT_LATE_AFTER:
        yield Finding(
            id="export",
            severity="warning",
            text=f"Spans from {evidence.ago(export.waiting_since)} are not exported yet",
            detail=f"The backend failed: {export.error}" if export.is_failing else "",
            cure="The spans are kept, and go when the backend takes them."
            if export.is_failing
            else "Check that a process which writes these traces has OTEL_EXPORTER_OTLP_ENDPOINT.",
        )


def _alerts(evidence: _Evidence) -> Verdicts:
    errors = [each.error for each, _ in (evidence.sources.store(read_incidents) or {}).values() if each.error]
    if errors:
        yield Finding(
            id="undelivered",
            severity="warning",
            text=f"{counted(len(errors), 'alert')} could not be delivered: {errors[0]}",
            cure="Delivery is tried again. Check the webhook's URL.",
        )


_RULES: tuple[Callable[[_Evidence], Verdicts], ...] = (
    _failures,
    _queues,
    _keys,
    _pauses,
    _workers,
    _chains,
    _schedules,
    _drops,
    _export,
    _alerts,
)
