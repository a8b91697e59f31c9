"""The list of dead letters."""

from ..bus.stores.contract import Row
from ..collector import Traces
from ..collector.model import Summary
from ..collector.search.grammar import narrowed
from .inputs import cursor_after, read_cursor
from .model import DeadLetter, DeadLetterList
from .reconcile import with_row
from .sources import Sources
from .stored import StoredMessage


def dead_letter_list(sources: Sources, cursor: str | None, limit: int, query: str = "") -> DeadLetterList:
    """Without a query the store gives the list, so it needs no traces."""
    if query.strip():
        return _matching(sources, query, cursor, limit)
    after = read_cursor(cursor) if cursor else None
    rows = sources.store(
        lambda store: store.rows(state="dead", after=after, descending=True, limit=limit + 1)
    )
    if rows is None:
        return _as_the_traces_recall(sources, limit, first_page=after is None)
    shown = rows[:limit]
    ids = [row.id for row in shown]
    counts = sources.store(lambda store: store.counts(state="dead"))
    traced = (sources.traces(lambda traces: traces.summaries(ids)) if ids else None) or {}
    return DeadLetterList(
        items=[_from_row(row, traced.get(row.id)) for row in shown],
        next=cursor_after(shown[-1]) if len(rows) > limit else None,
        total=len(shown) if counts is None else sum(count.total for count in counts),
        missing=sources.missing,
    )


def _matching(sources: Sources, query: str, cursor: str | None, limit: int) -> DeadLetterList:
    search = narrowed("state:dead", query)
    page = sources.traces(lambda traces: traces.messages(search, cursor, limit))
    found = page.items if page else []
    stored = sources.store(lambda store: store.rows(ids=[each.id for each in found], limit=limit))
    if stored is None:
        items = sources.traces(lambda traces: _at_their_traced_deaths(traces, found)) or []
    else:
        dead = {row.id: row for row in stored if row.state == "dead"}
        items = [_from_row(dead[summary.id], summary) for summary in found if summary.id in dead]
    return DeadLetterList(
        items=items,
        next=page.next if page else None,
        total=sources.traces(lambda traces: traces.count(search)) or 0,
        missing=sources.missing,
    )


def _from_row(row: Row, traced: Summary | None) -> DeadLetter:
    return _dead_letter(with_row(traced, StoredMessage(row), row.due), row.deaths)


def _dead_letter(summary: Summary, death: int) -> DeadLetter:
    return DeadLetter(
        id=summary.id,
        type=summary.type,
        queue=summary.queue or "",
        dispatched_at=summary.dispatched_at,
        died_at=summary.updated_at,
        reason=summary.reason,
        error_type=summary.error_type,
        error_message=summary.error_message,
        attempts=summary.attempts,
        death=death,
        preview=summary.preview,
    )


def _as_the_traces_recall(sources: Sources, limit: int, *, first_page: bool) -> DeadLetterList:
    items = sources.traces(lambda traces: _traced_dead_letters(traces, limit)) if first_page else None
    counts = sources.traces(lambda traces: traces.state_counts()) or {}
    return DeadLetterList(items=items or [], next=None, total=counts.get("dead", 0), missing=sources.missing)


def _traced_dead_letters(traces: Traces, limit: int) -> list[DeadLetter]:
    items = _at_their_traced_deaths(traces, traces.messages("state:dead", None, limit).items)
    return sorted(items, key=lambda item: item.died_at, reverse=True)


def _at_their_traced_deaths(traces: Traces, summaries: list[Summary]) -> list[DeadLetter]:
    items = []
    for trace in filter(None, (traces.message(summary.id) for summary in summaries)):
        deaths = [event.detail["death"] for event in trace.events if event.kind == "dead_lettered"]
        items.append(_dead_letter(trace.summary, max(deaths, default=1)))
    return items
