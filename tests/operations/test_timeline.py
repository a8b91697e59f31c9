from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buslens.collector.model import STATES, AttemptTrace, EventTrace, Summary
from buslens.operations.standing import Situation, standing
from buslens.operations.timeline import timeline

times = st.floats(0, 1000)
kinds = st.sampled_from(["sent", "retry_scheduled", "dead_lettered", "operator_retried", "operator_removed"])
events = st.builds(
    EventTrace, kinds, times, st.none() | st.integers(0, 4), st.fixed_dictionaries({"due_at": times})
)
runs = st.tuples(st.sampled_from(["running", "failed", "lost", "deferred"]), times, st.none() | times)


def summary(state, **fields):
    fields = {"dispatched_at": 100.0, "updated_at": 100.0} | fields
    return Summary(id="a", type="app.Ship", queue="media", state=state, flow_id="a", **fields)


def attempt(number, outcome, started_at, duration):
    return AttemptTrace(number=number, outcome=outcome, worker="w", started_at=started_at, duration=duration)


@given(st.sampled_from(STATES), st.lists(runs, max_size=4), st.lists(events, max_size=8), times, times)
def test_segments_touch_and_are_never_negative_whatever_the_clocks_say(state, runs, events, updated_at, now):
    attempts = [attempt(number, *run) for number, run in enumerate(runs, 1)]
    segments = timeline(summary(state, updated_at=updated_at), attempts, events, now)
    assert all(segment.duration >= 0 for segment in segments)
    assert all(first.end == second.start and not first.open for first, second in pairwise(segments))
    drawn = [segment for segment in segments if segment.kind == "running"]
    assert [segment.attempt for segment in drawn] == [each.number for each in attempts]
    assert all(
        each.duration in (None, segment.duration) for each, segment in zip(attempts, drawn, strict=True)
    )


def test_a_worker_whose_clock_is_behind_keeps_its_run_and_its_backoff():
    attempts = [attempt(1, "failed", -200.0, 2.0), attempt(2, "succeeded", -193.0, 3.0)]
    events = [EventTrace("retry_scheduled", -198.0, 1, {"due_at": -194.0})]
    segments = timeline(summary("succeeded"), attempts, events, now=500.0)
    assert [(segment.kind, segment.duration) for segment in segments] == [
        ("queued", 0),
        ("running", 2),
        ("backing_off", 4),
        ("queued", 1),
        ("running", 3),
    ]


@pytest.mark.parametrize("state", STATES)
def test_every_state_has_a_sentence_even_when_little_is_known(state):
    sentence = standing(Situation(summary=summary(state), now=100.0))
    assert sentence[0].isupper()
    assert "None" not in sentence
    assert not sentence.endswith(".")
