"""The message list and the view of one message."""

from ..bus.controls.waiting import is_cancelled
from ..bus.workers.roster import live_workers
from ..collector.model import EventTrace
from .chain_role import chain_role
from .chains import STEPS_IN_A_ROW, chain_view
from .flow import flow_of
from .holdups import Holdups, holdups
from .model import MessageList, MessageView, OperatorAction
from .reconcile import current_attempts, current_summaries, departures, with_row
from .sources import Sources
from .standing import Situation, standing
from .stored import StoredMessage
from .timeline import timeline

_DEEDS = {"hastened": "Brought forward", "uncancelled": "Cancelling undone"}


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
    held_up = (sources.store(lambda store: holdups(store, stored, now)) if stored else None) or Holdups()
    situation = Situation(
        summary=summary,
        attempts=attempts,
        events=story.events,
        holdups=held_up,
        workers=_workers_serving(sources, summary.queue) if stored else None,
        now=now,
    )
    chain = chain_view(
        sources, summary.chain_id or id, count=STEPS_IN_A_ROW, around=summary.chain_position or 0
    )
    return MessageView(
        summary=summary,
        standing=standing(situation),
        holdups=held_up,
        chain_role=chain_role(summary, story, chain),
        chain=chain,
        flow=flow_of(sources, summary),
        failure=story.failure,
        payload=content.payload,
        payload_size=content.payload_size,
        payload_truncated=content.payload_truncated,
        stamps=content.stamps,
        origin=content.origin,
        attempts=attempts,
        events=story.events,
        operator_actions=[
            _operator_action(each) for each in story.events if each.kind.startswith("operator_")
        ],
        timeline=timeline(summary, attempts, story.events, now),
        death=stored.row.deaths if stored and stored.row.state == "dead" else None,
        restorable=stored is not None and stored.row.state == "removed",
        cancelled=stored is not None and is_cancelled(stored.row),
        waiting=stored is not None and stored.row.state == "ready",
        traced=traced is not None,
        at=now,
        missing=sources.missing,
    )


def _operator_action(event: EventTrace) -> OperatorAction:
    kind, detail = event.kind.removeprefix("operator_"), event.detail
    deed = "Edited and retried" if detail.get("edited") else _DEEDS.get(kind, kind.capitalize())
    return OperatorAction(kind=kind, deed=deed, actor=detail["actor"], at=event.at, reason=detail["reason"])


def _workers_serving(sources: Sources, queue: str | None) -> int | None:
    return sources.store(lambda store: sum(queue in worker.queues for worker in live_workers(store)))
