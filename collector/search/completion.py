"""Completes the last term of a query with real names and values."""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable

from ...bus.diagnostics.redaction import MASK
from ..model import STATES, Completion, Sampled
from ..reading.activity import read_labels
from ..storage.bulk import select_rows
from .grammar import LONGEST_QUERY, PAYLOAD, term
from .index import Lookup
from .terms import INLINE_QUEUE, facet
from .text import fold

MOST_OFFERED = 10
_BLOCKS_READ = 25
_TERMS_READ = 500
_LONGEST_VALUE = 80
_LAST_TERM = re.compile(r'(?<!\S)-?(?:(?P<field>[\w.]+):(?P<earlier>(?:[^\s",]*,)*))?"?(?P<typed>[^\s",:]*)$')
_FIELDS = {
    "type:": "The message's class",
    "state:": "Where it stands",
    "queue:": "Its queue, or inline",
    PAYLOAD: "A field of its payload",
    "error:": "Words in any attempt's error",
    "since:": "Dispatched from then on",
    "until:": "Dispatched before then",
    "key:": "Its key under a limit",
    "handler:": "A handler that ran",
    "worker:": "A worker or host that ran it",
    "limit:": "A limit that it passed or waits under",
    "release:": "A release that ran it",
    "attempts:": "How often it ran",
    "duration:": "How long it last ran",
}
_MOMENTS = ("15m", "1h", "today", "yesterday", "7d")
_FIXED = {
    "state": STATES,
    "since": _MOMENTS,
    "until": _MOMENTS,
    "attempts": (">1", ">2", "0"),
    "duration": (">100ms", ">1s", ">1m"),
}

Sample = Callable[[str], list[Sampled]]
"""The newest matches of a query."""


def complete(connection: sqlite3.Connection, query: str, sample: Sample) -> list[Completion]:
    """The terms before the last choose the messages whose fields and errors are offered."""
    match = _LAST_TERM.search(query) if len(query) <= LONGEST_QUERY else None
    if match is None:
        return []
    typed, context = fold(match["typed"]), query[: match.start()]
    if match["field"] is None:
        head = query[: match.start("typed")]
        offers = _FIELDS.items() if not typed.startswith(PAYLOAD) else _payload_fields(sample(context))
        return [
            Completion(head + name, name, detail) for name, detail in _fitting(offers, typed, anywhere=False)
        ]
    field, head = match["field"].lower(), query[: match.end("earlier")]
    return [
        Completion(head + (value if field in _FIXED else term("", value)[1:]), value, detail)
        for value, detail in _fitting(
            _values(connection, field, typed, context, sample), typed, anywhere=True
        )
    ]


def _fitting(offers: Iterable[tuple[str, str]], typed: str, *, anywhere: bool) -> list[tuple[str, str]]:
    found = [(fold(name).find(typed), name, detail) for name, detail in dict(offers).items()]
    fitting = [each for each in found if each[0] == 0 or (anywhere and each[0] > 0)]
    return [
        (name, detail) for _, name, detail in sorted(fitting, key=lambda each: each[0] > 0)[:MOST_OFFERED]
    ]


def _values(
    connection: sqlite3.Connection, field: str, typed: str, context: str, sample: Sample
) -> Iterable[tuple[str, str]]:
    if field in _FIXED:
        return [(value, "") for value in _FIXED[field]]
    if field == "type":
        return [name.rpartition(".")[::-2] for name, _ in read_labels(connection)]
    if field == "queue":
        return [(queue or INLINE_QUEUE, "") for _, queue in read_labels(connection)]
    if field == "error":
        names = Counter(each.error_type or "" for each in sample(f"{context} error:*"))
        return [name.rpartition(".")[::-2] for name, _ in names.most_common() if name]
    if field.startswith(PAYLOAD):
        path = fold(field.removeprefix("payload"))
        texts = Counter(text for each in sample(context) for at, text in each.values if fold(at) == path)
        return [
            (text, "") for text, _ in texts.most_common() if MASK not in text and len(text) <= _LONGEST_VALUE
        ]
    return [(value, "") for value in _indexed(connection, field, typed) if _is_worth_offering(field, value)]


def _payload_fields(sampled: list[Sampled]) -> list[tuple[str, str]]:
    found = {path: text for each in sampled for path, text in each.values if re.fullmatch(r"[\w.]+", path)}
    return [(f"payload{path}:", text[:_LONGEST_VALUE]) for path, text in sorted(found.items())]


def _indexed(connection: sqlite3.Connection, field: str, typed: str) -> list[str]:
    lookup = Lookup.starting(facet(field, typed))
    sql = """
        SELECT DISTINCT term FROM (SELECT block FROM search_blocks ORDER BY block DESC LIMIT ?) AS recent
        CROSS JOIN search_terms ON search_terms.block = recent.block AND term BETWEEN ? AND ? LIMIT ?"""
    rows = select_rows(connection, 1, sql, _BLOCKS_READ, lookup.first, lookup.last, _TERMS_READ)
    return sorted(found.partition("=")[2] for (found,) in rows)


def _is_worth_offering(field: str, value: str) -> bool:
    """The index also has a key's digest, and a handler under each longer ending of its name."""
    if field == "key":
        return not re.fullmatch("[0-9a-f]{16}", value)
    return field != "handler" or "." not in value
