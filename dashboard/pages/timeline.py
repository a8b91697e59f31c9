"""A message's timeline as rows: one for each attempt, and one for the waiting between two attempts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from ...collector.model import AttemptTrace, EventTrace, HandlerTrace, Outcome, State
from ...operations.model import Segment, SegmentKind
from .time_scale import Placed, Span, Tick, place, ticks

FIRST_ROWS = 10
LAST_ROWS = 40

STATE_OF: dict[SegmentKind | Outcome, State] = {
    "delayed": "delayed",
    "queued": "queued",
    "backing_off": "retrying",
    "dead": "dead",
    "running": "running",
    "succeeded": "succeeded",
    "failed": "failed",
    "deferred": "delayed",
    "lost": "unknown",
}


@dataclass(frozen=True)
class Piece(Placed):
    @property
    def state(self) -> State:
        """The state whose colour and icon it takes."""
        return STATE_OF[self.segment.outcome or self.segment.kind]


@dataclass
class Row:
    position: int
    pieces: list[Piece]
    attempt: AttemptTrace | None = None
    handlers: list[tuple[HandlerTrace, Span]] = field(default_factory=list)
    opened: bool = False
    retried_by: str | None = None
    """The operator who ended this wait."""
    omitted_before: int = 0
    """Attempts left out between this row and the one above."""

    @property
    def duration(self) -> float:
        return sum(piece.segment.duration for piece in self.pieces)

    @property
    def named(self) -> list[Piece]:
        """The pieces that its label names. A wait too brief to see is not worth a word."""
        return [piece for piece in self.pieces if piece.segment.open or piece.span.width >= 1] or self.pieces[
            :1
        ]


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
    pieces = [Piece(each.segment, each.span, each.folded) for each in place(segments)]
    rows = list(_rows(pieces, {attempt.number: attempt for attempt in attempts}))
    actors = {
        event.attempt: event.detail.get("actor") for event in events if event.kind == "operator_retried"
    }
    for before, row in pairwise(rows):
        row.retried_by = actors.get(before.attempt.number) if before.attempt else None
    if latest := next((row for row in reversed(rows) if row.attempt), None):
        latest.opened = True
    if omitted := sum(1 for row in rows[FIRST_ROWS:-LAST_ROWS] if row.attempt):
        del rows[FIRST_ROWS:-LAST_ROWS]
        rows[FIRST_ROWS].omitted_before = omitted
    folds = [piece for row in rows for piece in row.pieces if piece.folded]
    return Timeline(rows, list(ticks(pieces)), folds, _totals(segments))


def _rows(pieces: Sequence[Piece], attempts: dict[int, AttemptTrace]) -> Iterator[Row]:
    for position, (number, group) in enumerate(groupby(pieces, lambda piece: piece.segment.attempt)):
        row = Row(position, list(group), attempts.get(number) if number else None)
        if row.attempt:
            span = row.pieces[0].span
            row.handlers = [
                (handler, span.part(handler.offset, handler.duration, row.duration))
                for handler in row.attempt.handlers
            ]
        yield row


def _totals(segments: Sequence[Segment]) -> list[Total]:
    totals: defaultdict[str, float] = defaultdict(float)
    for segment in segments:
        totals["Running" if segment.attempt else segment.label] += segment.duration
    return [Total(label, duration) for label, duration in totals.items()]
