"""The message list and the view of one message."""

from ..bus.workers.roster import live_workers
from ..collector.model import EventTrace, Summary, Trace
from .model import MessageList, MessageView
from .reconcile import current_attempts, current_summaries, departures, with_row
from .sources import Sources
from .standing import Situation, standing
from .stored import StoredMessage
from .timeline import timeline

CHILDREN_SHOWN = 50


def message_list(sources: Sources, query: str, cursor: str | None, limit: int) -> MessageList:
    page = sources.traces(lambda traces: traces.messages(query, cursor, limit))
    if page is not None:
        items = current_summaries(sources, page.items)
        return MessageList(items=items, next=page.next, missing=sources.missing)
    # Only the traces can search, but the store can still show the latest of what it holds.
    searching = bool(query.strip() or cursor)
    rows = None if searching else sources.store(lambda store: store.rows(descending=True, limit=limit))
    now = sources.now()
    items = [with_row(None, StoredMessage(row), now) for row in rows or ()]
    items.sort(key=lambda summary: summary.id, reverse=True)
    return MessageList(items=items, next=None, missing=sources.missing)


def message_view(sources: Sources, id: str) -> MessageView | None:
    traced = sources.traces(lambda traces: traces.message(id))
    needs_body = traced is None or traced.payload is None
    rows = sources.store(lambda store: store.rows(ids=[id], bodies=needs_body))
    stored = StoredMessage(rows[0]) if rows else None
    now = sources.now()
    if stored is not None:
        content = stored.trace() if traced is None or needs_body else traced
        story = traced or content
        summary = with_row(traced.summary if traced else None, stored, now)
    elif traced is not None:
        content = story = traced
        departed = {} if rows is None else departures(sources, [traced.summary])
        summary = departed.get(id, traced.summary)
    else:
        sources.require_both()
        return None

    attempts = current_attempts(story.attempts, stored, summary)
    situation = Situation(
        summary=summary,
        attempts=attempts,
        retry=_pending_retry(story, summary),
        workers=_workers_serving(sources, summary.queue) if stored else None,
        now=now,
    )
    children = sources.traces(lambda traces: traces.children(id, CHILDREN_SHOWN + 1)) or []
    return MessageView(
        summary=summary,
        standing=standing(situation),
        payload=content.payload,
        payload_size=content.payload_size,
        payload_truncated=content.payload_truncated,
        stamps=content.stamps,
        origin=content.origin,
        attempts=attempts,
        events=story.events,
        timeline=timeline(summary, attempts, story.events, now),
        death=stored.row.deaths if stored and stored.row.state == "dead" else None,
        restorable=stored is not None and stored.row.state == "removed",
        parent=_parent(sources, summary),
        children=current_summaries(sources, children[:CHILDREN_SHOWN]),
        more_children=len(children) > CHILDREN_SHOWN,
        traced=traced is not None,
        at=now,
        missing=sources.missing,
    )


def _pending_retry(story: Trace, summary: Summary) -> EventTrace | None:
    retries = (event for event in story.events if event.kind == "retry_scheduled")
    return next((event for event in retries if event.attempt == summary.attempts), None)


def _workers_serving(sources: Sources, queue: str | None) -> int | None:
    return sources.store(lambda store: sum(queue in worker.queues for worker in live_workers(store)))


def _parent(sources: Sources, summary: Summary) -> Summary | None:
    parent_id = summary.parent_id
    found = sources.traces(lambda traces: traces.summaries([parent_id])) if parent_id else None
    return current_summaries(sources, list(found.values()))[0] if found else None
