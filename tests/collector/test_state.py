import random

import pytest
from msgspec.structs import replace

from buslens.bus.diagnostics.failure import Failure
from buslens.bus.messages.headers import Headers
from buslens.collector import events as e
from buslens.collector.events import merged
from buslens.collector.model import STATES
from buslens.collector.recording.notes import Note
from buslens.collector.state import SILENCE, derive
from buslens.collector.storage.ingest import KEPT_ATTEMPTS
from support.stories import NOON

FAILURE = (Failure("KeyError", "tenant"),)
HEADERS = Headers("shop.Order", NOON - 600)


def finished(attempt, outcome, at=NOON, worker="w", producer="p", duration=0.5):
    error = ("KeyError", "tenant") if outcome == "failed" else None
    return e.Finished(at, attempt, producer, 1, outcome, worker, at - duration, duration, (), error)


def note(id, event):
    failed = isinstance(event, e.Finished) and event.outcome == "failed"
    return Note(id, HEADERS, "orders", b'{"n":7}', (event,), ((event.attempt, FAILURE),) if failed else ())


SENT = e.Sent(NOON, 0, "p", 1, NOON)
RECEIVED = e.Received(NOON, 1, "p", 1, "w", NOON)
DIED = [SENT, RECEIVED, finished(1, "failed"), e.DeadLettered(NOON, 1, "p", 1, "no retries", 1)]
REMOVED = [*DIED, e.OperatorRemoved(NOON, 1, "p", 1, "ops", 1)]
RESTORED = [*REMOVED, e.OperatorRestored(NOON - 9, 1, "q", 1, "ops", 2)]


@pytest.mark.parametrize(
    ("events", "state", "reason"),
    [
        ([SENT], "queued", None),
        ([e.Sent(NOON, 0, "p", 1, NOON + 5)], "delayed", None),
        ([e.Sent(NOON - 9, 0, "p", 1, NOON - 1)], "queued", None),
        ([SENT, RECEIVED], "running", None),
        ([e.Dispatched(NOON, 0, "p", 1)], "running", None),
        ([finished(1, "failed", worker=None)], "failed", None),
        (
            [finished(1, "failed"), e.RetryScheduled(NOON, 1, "p", 1, NOON, "failure", 1, 3)],
            "retrying",
            "retry 1 of 3",
        ),
        ([e.Discarded(NOON, 0, "p", 1, "a duplicate")], "discarded", "a duplicate"),
        (DIED, "dead", "no retries"),
        (REMOVED, "discarded", "removed by ops"),
        (RESTORED, "dead", "no retries"),
        ([*RESTORED, e.OperatorRetried(NOON - 99, 1, "r", 1, "ops", 3)], "queued", None),
        ([*DIED, finished(2, "succeeded", at=NOON - 300)], "succeeded", None),
        ([finished(1, "succeeded"), e.Received(NOON, 2, "p", 1, "w", NOON)], "succeeded", None),
    ],
)
def test_state_follows_places_and_not_clocks(events, state, reason):
    standing = derive(merged(events[::-1]), NOON)
    assert (standing.state, standing.reason) == (state, reason)


def test_a_clock_that_is_behind_gives_no_negative_wait():
    assert derive([SENT, e.Received(NOON - 300, 1, "p", 1, "w", NOON)], NOON).wait == 0


def random_life(dice):
    """A message's events as far as it has come, with some lost and some also recovered from the store."""
    at, life, revision = NOON - 600, [], 0
    life.append(e.Sent(at, 0, "p", 1, at + dice.choice([0, 5, 5000])))
    for attempt in range(1, dice.randint(1, 6)):
        due, at = at, at + dice.uniform(0, 100)
        life.append(e.Received(at, attempt, "p", 1, f"w{attempt}", due))
        outcome = dice.choice(["succeeded", "failed", "failed", "deferred", "lost"])
        life.append(finished(attempt, outcome, at + 1, f"w{attempt}", duration=dice.uniform(0, 3)))
        if dice.random() < 0.3:
            life.append(replace(life[-1], at=at - 30, producer=e.RECOVERED))
        if outcome == "succeeded":
            break
        if dice.random() < 0.5:
            life.append(e.RetryScheduled(at, attempt, "p", 1, at + 2, "failure", attempt, 9))
            continue
        life.append(e.DeadLettered(at, attempt, "p", 1, "no retries", 1))
        for kind in (e.OperatorRemoved, e.OperatorRestored, e.OperatorRetried):
            life.append(kind(at, attempt, "p", 1, "ops", revision := revision + 1))
    return [event for event in life[: dice.randint(1, len(life) + 2)] if dice.random() < 0.9]


def everything(archive):
    traces, queries = archive.traces, [f"state:{state}" for state in STATES]
    queries += ["attempts:>1", "duration:>1s", "worker:w2", "error:tenant", "payload.n:7"]
    return (
        [traces.message(found) for found in archive.find()],
        traces.state_counts(),
        {query: archive.find(query) for query in queries},
        traces.activity(NOON - 900, NOON),
        traces.by_type(NOON - 30 * 86400, NOON),
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_order_repetition_and_batching_gives_the_same_traces(open_archive, seed):
    dice = random.Random(seed)
    notes = [note(f"m{number}", event) for number in range(40) for event in random_life(dice)]
    in_order, jumbled = open_archive("in-order.db"), open_archive("jumbled.db")
    in_order.store(notes)
    pending = notes + dice.choices(notes, k=len(notes))
    dice.shuffle(pending)
    while pending:
        count = dice.choice([1, 2, 10, 60])
        jumbled.store(pending[:count])
        del pending[:count]
    assert everything(jumbled) == everything(in_order)
    assert sum(jumbled.traces.state_counts().values()) == len({note.id for note in notes})


def test_a_silent_attempt_is_unknown_until_its_finish_arrives(archive):
    archive.store([note("m", SENT), note("m", RECEIVED)])
    archive.collector.catch_up()
    assert archive.find("state:running") == ["m"]
    archive.now += SILENCE + 1
    archive.collector.catch_up()
    assert (archive.find("state:unknown"), archive.find("state:running")) == (["m"], [])
    assert archive.traces.message("m").attempts[0].outcome == "lost"
    archive.store([note("m", finished(1, "succeeded"))])
    assert (archive.find("state:succeeded"), archive.find("state:unknown")) == (["m"], [])


def test_a_delayed_message_is_queued_once_it_is_due(archive):
    archive.store([note("m", e.Sent(NOON, 0, "p", 1, NOON + 30))])
    assert archive.traces.message("m").summary.due_at == NOON + 30
    archive.now += 30
    archive.collector.catch_up()
    assert archive.find("state:queued") == ["m"]


def test_endless_attempts_keep_the_first_and_the_latest(archive):
    for attempt in range(1, KEPT_ATTEMPTS + 21):
        archive.store([note("m", finished(attempt, "failed"))])
    trace = archive.traces.message("m")
    assert [attempt.number for attempt in trace.attempts] == [1, *range(21, KEPT_ATTEMPTS + 21)]
    assert all(attempt.failures == FAILURE for attempt in trace.attempts)
    assert archive.sql("SELECT count(*) FROM failures") == [(KEPT_ATTEMPTS + 1,)]
    assert archive.traces.activity(NOON - 60, NOON + 10).total.failed == KEPT_ATTEMPTS + 20
