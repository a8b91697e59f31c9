"""Where each segment of a timeline lies on its track. Places are percentages of the track's width."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ...bus.quantities import format_duration
from ...operations.model import Segment

IDLE_TO_RUNNING = 30
"""Waiting may take this many times the room that running does, before it is folded."""
SHORTEST_FOLD = 0.5
FOLD_WIDTH = 9.0
ALL_FOLDS_WIDTH = 45.0
TICK_SPACING = 9.0
LABEL_ROOM = 3.5

_STEPS = (
    *(factor * 10.0**power for power in range(-6, 1) for factor in (1, 2, 5)),
    *(unit * factor for unit in (1, 60) for factor in (10, 20, 30, 60)),
    *(120, 300, 7200, 21600, 43200),
)


@dataclass(frozen=True)
class Span:
    left: float
    width: float

    @property
    def right(self) -> float:
        return round(self.left + self.width, 3)

    @property
    def middle(self) -> float:
        return round(self.left + self.width / 2, 3)

    def part(self, start: float, length: float, whole: float) -> "Span":
        """The stretch from `start` for `length`, where this span lasts `whole`. It never leaves the span."""
        first, last = (min(max(at / whole, 0), 1) if whole else 0 for at in (start, start + length))
        return Span(round(self.left + first * self.width, 3), round((last - first) * self.width, 3))


@dataclass(frozen=True)
class Piece:
    segment: Segment
    span: Span
    folded: bool


@dataclass(frozen=True)
class Tick:
    at: float
    label: str
    minor: bool
    """A narrow screen leaves its label out."""


def place(segments: Sequence[Segment]) -> list[Piece]:
    """All that is not folded shares one scale."""
    folded = _folded(segments)
    fold_width = min(FOLD_WIDTH, ALL_FOLDS_WIDTH / max(len(folded), 1))
    to_scale = sum(segment.duration for index, segment in enumerate(segments) if index not in folded)
    room = 100 - fold_width * len(folded)
    placed, left = [], 0.0
    for index, segment in enumerate(segments):
        width = fold_width if index in folded else room * (segment.duration / to_scale if to_scale else 0)
        placed.append(Piece(segment, Span(round(left, 3), round(width, 3)), index in folded))
        left += width
    return placed


def ticks(placed: Sequence[Piece]) -> Iterator[Tick]:
    """Evenly spaced marks. After a fold they count from its end, as `+1 s`."""
    to_scale = [each for each in placed if not each.folded]
    length, width = sum(each.segment.duration for each in to_scale), sum(each.span.width for each in to_scale)
    if not length or not width:
        return
    step = _round_step(length / width * TICK_SPACING)
    spacing = step / length * width
    for folded, group in groupby(placed, lambda each: each.folded):
        if folded:
            continue
        stretch = list(group)
        left, right = stretch[0].span.left, stretch[-1].span.right
        for number in range(1 if left else 0, int((right - left) / spacing) + 1):
            at = left + number * spacing
            label = ("+" if left else "") + format_duration(number * step)
            yield Tick(round(at, 3), label if right - at > LABEL_ROOM else "", minor=number % 2 == 1)


def _round_step(least: float) -> float:
    return min((step for step in _STEPS if step >= least), default=86400 * math.ceil(least / 86400))


def _folded(segments: Sequence[Segment]) -> set[int]:
    """The waits that would squeeze the attempts out of sight."""
    running = sum(segment.duration for segment in segments if segment.kind == "running")
    if not running:
        return set()
    # Time spent dead is a wait for a person, and would rescale the whole picture for as long as it grows.
    folded = {index for index, segment in enumerate(segments) if segment.kind == "dead"}
    waits = sorted(
        (
            (segment.duration, index)
            for index, segment in enumerate(segments)
            if segment.kind not in ("running", "dead")
        ),
        reverse=True,
    )
    idle, last_folded = sum(length for length, _ in waits), math.inf
    for length, index in waits:
        # Waits of like length fold together, or a shorter one would be drawn wider than a longer.
        if length < SHORTEST_FOLD or (idle <= IDLE_TO_RUNNING * running and length < last_folded / 4):
            break
        folded.add(index)
        idle, last_folded = idle - length, length
    return folded
