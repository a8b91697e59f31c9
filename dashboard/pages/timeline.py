"""A message's timeline as rows: one for each attempt, and one for the waiting between two attempts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ...bus.messages.headers import LimitKey
from ...collector.model import AttemptTrace, EventTrace, HandlerTrace, LogLine, SpanLine
from ...operations.model import Segment, SegmentKind
from ...operations.wording import key_name
from .time_scale import Piece, Span, Tick, place, ticks

FIRST_ROWS = 10
LAST_ROWS = 40
ATTEMPTS_WITH_LOGS = 5


@dataclass(frozen=True)
class HandlerRow:
    handler: HandlerTrace
    span: Span
    logs: list[LogLine]
    spans: list[tuple[SpanLine, Span]]


@dataclass
class Row:
    position: int
    pieces: list[Piece]
    attempt: AttemptTrace | None = None
    handlers: list[HandlerRow] = field(default_factory=list)
    other_logs: list[LogLine] = field(default_factory=list)
    """Those that no handler of the attempt wrote."""
    opened: bool = False
    shows_logs: bool = False
    note: str | None = None
    """What this wait was for, or what an operator did to end it."""
    omitted_before: int = 0
    """Attempts left out between this row and the one above."""

    @property
    def duration(self) -> float:
        return sum(piece.segment.duration for piece in self.pieces)

    @property
    def named(self) -> list[Piece]:
        """The pieces that its label names. A wait too brief to see is not worth a word."""
        visible = [piece for piece in self.pieces if piece.segment.open or piece.span.width >= 1]
        return visible or self.pieces[:1]


@dataclass(frozen=True)
class Total:
    label: str
    duration: float


@dataclass(frozen=True)
class Timeline:
    rows: list[Row]
    ticks: list[Tick]
    folds: list[Piece]
    totals: list[Total]


def draw(
    segments: Sequence[Segment], attempts: Sequence[AttemptTrace], events: Sequence[EventTrace]
) -> Timeline:
    pieces = place(segments)
    rows = list(_rows(pieces, {attempt.number: attempt for attempt in attempts}))
    notes = {(event.attempt or 0, kind): note for event in events for kind, note in _notes_of(event)}
    attempts_before = 0
    for row in rows:
        if row.attempt:
            attempts_before = row.attempt.number
        else:
            row.note = notes.get((attempts_before, row.pieces[0].segment.kind))
    for row in [row for row in rows if row.attempt][-ATTEMPTS_WITH_LOGS:]:
        row.shows_logs = True
    if latest := next((row for row in reversed(rows) if row.attempt), None):
        latest.opened = True
    if omitted := sum(1 for row in rows[FIRST_ROWS:-LAST_ROWS] if row.attempt):
        del rows[FIRST_ROWS:-LAST_ROWS]
        rows[FIRST_ROWS].omitted_before = omitted
    folds = [piece for row in rows for piece in row.pieces if piece.folded]
    return Timeline(rows, list(ticks(pieces)), folds, _totals(segments))


def _notes_of(event: EventTrace) -> list[tuple[SegmentKind, str]]:
    """Captions, each for the wait of its kind that follows the event's attempt."""
    detail = event.detail
    match event.kind:
        case "held":
            return [("held", f"Until {detail['until']}")]
        case "throttled":
            return [("throttled", f"By {key_name(LimitKey(detail['limit'], '', detail['label']))}")]
        case "operator_retried":
            return [("dead", f"Retried by {detail['actor']}")]
        case "operator_uncancelled":
            return [("cancelled", f"Undone by {detail['actor']}")]
        case "operator_hastened":
            note = f"Brought forward by {detail['actor']}"
            return [("delayed", note), ("backing_off", note)]
    return []


def _row_of(piece: Piece) -> tuple[int | None, SegmentKind | None]:
    """Waits share a row, but for those that a reader would look for by name."""
    kind = piece.segment.kind
    return piece.segment.attempt, kind if kind in ("held", "throttled", "cancelled") else None


def _rows(pieces: Sequence[Piece], attempts: dict[int, AttemptTrace]) -> Iterator[Row]:
    for position, ((number, _), group) in enumerate(groupby(pieces, _row_of)):
        row = Row(position, list(group), attempts.get(number) if number else None)
        if row.attempt:
            span, logs = row.pieces[0].span, defaultdict[str, list[LogLine]](list)
            for line in row.attempt.logs:
                logs[line.handler].append(line)
            row.handlers = [
                HandlerRow(
                    each,
                    span.part(each.offset, each.duration, row.duration),
                    logs.pop(each.name, []),
                    [
                        (line, span.part(line.offset, line.duration, row.duration))
                        for line in row.attempt.spans
                        if line.handler == each.name
                    ],
                )
                for each in row.attempt.handlers
            ]
            row.other_logs = [line for lines in logs.values() for line in lines]
        yield row


def _totals(segments: Sequence[Segment]) -> list[Total]:
    totals: defaultdict[str, float] = defaultdict(float)
    for segment in segments:
        totals["Running" if segment.attempt else segment.label] += segment.duration
    return [Total(label, duration) for label, duration in totals.items()]
