"""What the search box needs beside its results: completions, counts by state, and jumps."""

import re

from msgspec import Struct

from ..collector.model import Completion, State
from ..collector.search import QueryError
from ..collector.search.grammar import parse
from .inputs import clean_id
from .sources import Sources

_MESSAGE_ID = re.compile("[0-9a-f]{24}")
# Alone, or inside a W3C traceparent.
_TRACE_ID = re.compile(r"(?:traceparent:)?(?:[0-9a-f]{2}-)?([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?")
_TRACED_READ = 50


class Completions(Struct, frozen=True):
    items: list[Completion]
    missing: tuple[str, ...] = ()


class Jump(Struct, frozen=True):
    """Where a pasted id leads: to one message, or to the search that lists several."""

    message_id: str | None = None
    query: str | None = None


def completions(sources: Sources, text: str) -> Completions:
    return Completions(sources.traces(lambda traces: traces.complete(text)) or [], sources.missing)


def counts_by_state(sources: Sources, query: str) -> dict[State, int] | None:
    """None when they cannot be had: counting reads every match, so it may time out where a page did not."""
    try:
        # The index cannot decide a duration, so counting would read every row that may match.
        if any(clause.field == "duration" for clause in parse(query)):
            return None
        return sources.traces(lambda traces: traces.state_counts(query))
    except QueryError:
        return None


def jump(sources: Sources, pasted: str) -> Jump | None:
    """A chain's id is that of its first step, whose page shows the chain."""
    cleaned = clean_id(pasted)
    if _MESSAGE_ID.fullmatch(cleaned):
        ids = [cleaned]
        traced = sources.traces(lambda traces: traces.summaries(ids))
        return Jump(message_id=ids[0]) if traced or sources.store(lambda store: store.rows(ids=ids)) else None
    if match := _TRACE_ID.fullmatch(cleaned):
        query = f"flow:{match[1]}"
        found = sources.traces(lambda traces: traces.messages(query, None, _TRACED_READ))
        if found and found.items:
            [flow, *others] = {each.flow_id for each in found.items}
            return Jump(query=query) if others or found.next else Jump(message_id=flow)
    return None
