"""The list of dead letters, and selections from it."""

from collections.abc import Iterator, Sequence

from ..bus.stores.contract import Row, Store
from ..collector import Traces
from ..collector.model import Summary
from .inputs import cursor_after, read_cursor
from .model import DeadLetter, DeadLetterList, Selection
from .reconcile import with_row
from .sources import Sources
from .stored import StoredMessage

BATCH = 500


def dead_letter_list(sources: Sources, cursor: str | None, limit: int) -> DeadLetterList:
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
        items=[
            _dead_letter(with_row(traced.get(row.id), StoredMessage(row), row.due), row.deaths)
            for row in shown
        ],
        next=cursor_after(shown[-1]) if len(rows) > limit else None,
        total=len(shown) if counts is None else sum(count.total for count in counts),
        missing=sources.missing,
    )


def select_all(store: Store) -> Selection:
    deaths: dict[str, int] = {}
    now, after = store.now(), None
    while rows := store.rows(state="dead", due_by=now, after=after, limit=BATCH):
        # One that is retried and dies again during this walk stays selected at the death first seen.
        deaths |= {row.id: row.deaths for row in rows if row.id not in deaths}
        after = (rows[-1].due, rows[-1].order)
    return Selection(deaths=deaths)


def narrow(selection: Selection, traces: Traces, query: str) -> Selection:
    matching: set[str] = set()
    cursor = None
    while True:
        page = traces.messages(f"state:dead {query}", cursor, BATCH)
        matching.update(summary.id for summary in page.items)
        if (cursor := page.next) is None:
            return Selection(
                deaths={key: death for key, death in selection.deaths.items() if key in matching}
            )


def select_ids(store: Store, ids: Sequence[str]) -> Selection:
    """One that the store lacks gets death 0, which no row matches, so that it counts as skipped."""
    found = {row.id: row.deaths for rows in _batches(store, ids) for row in rows}
    return Selection(deaths=dict.fromkeys(ids, 0) | found)


def still_selected(store: Store, selection: Selection) -> Iterator[list[Row]]:
    """Batches of the selected rows that are still at the death at which they were selected."""
    for rows in _batches(store, list(selection.deaths)):
        yield [row for row in rows if row.deaths == selection.deaths[row.id]]


def _batches(store: Store, ids: Sequence[str]) -> Iterator[list[Row]]:
    for start in range(0, len(ids), BATCH):
        yield store.rows(ids=ids[start : start + BATCH], limit=BATCH)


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
    items = []
    for trace in filter(
        None, (traces.message(s.id) for s in traces.messages("state:dead", None, limit).items)
    ):
        deaths = [event.detail["death"] for event in trace.events if event.kind == "dead_lettered"]
        items.append(_dead_letter(trace.summary, max(deaths, default=1)))
    return sorted(items, key=lambda item: item.died_at, reverse=True)
