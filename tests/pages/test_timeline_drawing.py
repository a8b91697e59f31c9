from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buslens.collector.model import AttemptTrace, HandlerTrace
from buslens.dashboard.pages.time_scale import place, ticks
from buslens.dashboard.pages.timeline import draw
from buslens.operations.model import Segment


def segments(*lengths):
    made, start, attempts = [], 0.0, 0
    for kind, duration in lengths:
        attempts += kind == "running"
        attempt = attempts if kind == "running" else None
        made.append(Segment(kind=kind, start=start, duration=duration, attempt=attempt))
        start += duration
    return made


def attempt(number, *handlers):
    return AttemptTrace(
        number=number, outcome="failed", worker="w", started_at=0, duration=1, handlers=handlers
    )


def test_widths_are_in_proportion_to_durations():
    placed = place(segments(("queued", 1), ("running", 2), ("backing_off", 4), ("running", 3)))
    assert [(each.span.left, each.span.width) for each in placed] == [(0, 10), (10, 20), (30, 40), (70, 30)]
    assert [(tick.at, tick.label) for tick in ticks(placed)][:3] == [(0, "0 s"), (10, "1 s"), (20, "2 s")]


def test_a_long_wait_folds_and_the_rest_stays_to_scale():
    placed = place(segments(("delayed", 3600), ("queued", 1), ("running", 2)))
    assert [each.folded for each in placed] == [True, False, False]
    assert placed[2].span.width == pytest.approx(2 * placed[1].span.width, abs=0.01)
    assert next(ticks(placed)).label == "+500 ms"


def test_waits_of_like_length_fold_together():
    waits = [part for wait in (1, 2, 4) for part in (("running", 0.05), ("backing_off", wait))]
    assert [each.segment.duration for each in place(segments(*waits)) if each.folded] == [1, 2, 4]


def test_the_picture_keeps_still_while_a_message_lies_dead():
    def spans(dead_for):
        return [each.span for each in place(segments(("queued", 1), ("running", 2), ("dead", dead_for)))]

    assert spans(1) == spans(86400)


@given(
    st.lists(
        st.tuples(st.sampled_from(["queued", "running", "backing_off", "dead"]), st.floats(0, 1e12)),
        max_size=30,
    )
)
def test_any_timeline_stays_on_its_track(lengths):
    placed = place(segments(*lengths))
    assert all(0 <= each.span.left <= each.span.right <= 100.01 for each in placed)
    assert all(a.span.right == pytest.approx(b.span.left, abs=0.01) for a, b in pairwise(placed))
    assert not any(each.folded for each in placed if each.segment.kind == "running")
    assert len(list(ticks(placed))) <= 12


def test_handlers_lie_within_their_attempt():
    handlers = HandlerTrace("first", 0, 1, failed=False), HandlerTrace("overran", 1, 9, failed=True)
    _, row = draw(segments(("queued", 2), ("running", 2)), [attempt(1, *handlers)], []).rows
    assert [(each.span.left, each.span.right) for each in row.handlers] == [(50, 75), (75, 100)]


def test_the_middle_of_a_long_story_is_counted_instead_of_drawn():
    story = segments(*[("backing_off", 1), ("running", 1)] * 500)
    rows = draw(story, [attempt(number) for number in range(1, 501)], []).rows
    assert [row.attempt.number for row in rows if row.attempt] == [*range(1, 6), *range(481, 501)]
    assert sum(row.omitted_before for row in rows) == 475
