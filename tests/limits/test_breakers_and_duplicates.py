import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pydantic
import pytest

from buslens.bus import (
    Chain,
    CircuitBreaker,
    Deduplicate,
    RateLimit,
    Retry,
    RetryAfter,
    Unrecoverable,
)
from buslens.bus.controls import dead_letters
from support.buses import listening, stored
from support.calls import Call, Unlimited, after, by_tenant, calls

NO_RETRIES = Retry(max_retries=0)


def test_a_breaker_opens_tries_one_message_and_closes(bus, harness):
    calls(bus, CircuitBreaker("api", failures=2, cooldown=60, key=by_tenant), retry=NO_RETRIES)
    bus.errors = {n: [OSError()] for n in (0, 2, 3, 4)}
    bus.dispatch_many(map(Call, range(8)))
    assert after(harness, 0, bus) == [0, 1, 2, 3]
    bus.dispatch(Call(-1, "other"))
    assert [after(harness, seconds, bus) for seconds in (50, 10, 50, 10)] == [[-1], [4], [], [5, 6, 7]]


@pytest.mark.parametrize("error", [Unrecoverable(), RetryAfter(600), KeyError()])
def test_a_breaker_counts_only_what_says_the_remote_side_is_down(bus, harness, error):
    calls(bus, CircuitBreaker("api", failures=1, on=(OSError, Unrecoverable, RetryAfter)), retry=NO_RETRIES)
    bus.errors = {0: [error]}
    bus.dispatch_many(map(Call, range(2)))
    assert after(harness, 0, bus) == [0, 1]


def test_a_duplicate_is_dropped_and_its_envelope_says_so(bus, harness, dispatch):
    calls(bus, Deduplicate("sync", key=by_tenant))
    with listening(bus) as heard:
        first, second, other = (dispatch(bus, call) for call in (Call(1), Call(2), Call(3, "other")))
    assert [each.duplicate for each in (first, second, other)] == [False, True, False]
    assert second.duplicate_of == first.id
    assert [event.reason for event in heard.events("discarded")] == [f"it duplicates {first.id} under sync"]
    assert after(harness, 0, bus) == [1, 3]
    assert not dispatch(bus, Call(4)).duplicate


def test_with_no_key_equal_messages_are_duplicates_even_in_one_batch(bus):
    calls(bus, Deduplicate("same"))
    assert [each.duplicate for each in bus.dispatch_many([Call(1), Call(2), Call(1)])] == [False, False, True]
    assert len(stored(bus)) == 2


@dataclass(frozen=True)
class Reindex:
    weights: dict[str, int]
    shards: frozenset[int]


def test_equal_messages_are_duplicates_whatever_the_order_of_their_dicts_and_sets(bus):
    bus.route(Reindex, limits=[Deduplicate("same")])
    sent = bus.dispatch_many(
        [
            Reindex({"a": 1, "b": 2}, frozenset([0, 8])),
            Reindex({"b": 2, "a": 1}, frozenset([8, 0])),
            Reindex({"a": 2, "b": 1}, frozenset([0, 8])),
        ]
    )
    assert [each.duplicate for each in sent] == [False, True, False]


class Tags(pydantic.BaseModel, extra="allow"):
    numbers: set[int]


@dataclass(frozen=True)
class Retag:
    tags: Tags
    unsortable: frozenset[int | None] = frozenset()


def test_so_are_those_with_sets_in_pydantic_models_or_sets_that_cannot_be_sorted(bus):
    bus.route(Retag, limits=[Deduplicate("same")])
    sent = bus.dispatch_many(
        [
            Retag(Tags(numbers=[0, 64])),
            Retag(Tags(numbers=[64, 0])),
            Retag(Tags(numbers=[0, 64], colour="red")),
            Retag(Tags(numbers=[]), frozenset([0, 64, None])),
            Retag(Tags(numbers=[]), frozenset([64, 0, None])),
        ]
    )
    assert [each.duplicate for each in sent] == [False, True, False, False, True]


def test_of_concurrent_duplicates_one_is_stored(bus):
    calls(bus, Deduplicate("sync", key=by_tenant))
    with ThreadPoolExecutor(8) as senders:
        envelopes = list(senders.map(bus.dispatch, [Call(n, f"tenant {n // 8}") for n in range(160)]))
    assert len(stored(bus)) == sum(not each.duplicate for each in envelopes) == 20


def test_a_key_is_held_through_retries_and_always_expires(bus, harness):
    calls(bus, Deduplicate("sync", key=by_tenant, ttl=100), retry=Retry(delay=3000))
    bus.errors = {1: [OSError()]}
    bus.dispatch(Call(1))
    after(harness, 90, bus)
    assert bus.dispatch(Call(2)).duplicate
    harness.advance(10)
    assert not bus.dispatch(Call(3)).duplicate


def test_whole_ttl_keeps_the_key_after_a_success(bus, harness):
    calls(bus, Deduplicate("webhook", ttl=100, whole_ttl=True))
    bus.dispatch(Call(1))
    after(harness, 0, bus)
    assert bus.dispatch(Call(1)).duplicate


def test_held_messages_are_checked_when_they_go_out(bus, harness):
    calls(bus, Deduplicate("sync", key=by_tenant))

    @bus.handler
    def parent(message: Unlimited):
        bus.dispatch_many([Call(3, "b"), Call(4, "b")], after_current=True)

    with contextlib.closing(sqlite3.connect(":memory:")) as connection, bus.transaction(connection):
        bus.dispatch_many([Call(1), Call(2), Unlimited(0)])
    assert after(harness, 0, bus) == [1, 0, 3]


@pytest.mark.parametrize("more", [[], [RateLimit("api", 100, per=1, key=by_tenant)]])
def test_a_colliding_chain_step_and_a_manual_retry_wait_instead_of_vanishing(bus, harness, more):
    calls(bus, Deduplicate("sync", key=by_tenant), *more, retry=NO_RETRIES)
    bus.errors = {1: [OSError()]}
    dead = bus.dispatch(Call(1))
    after(harness, 0, bus)
    bus.dispatch(Call(2), delay=60)
    dead_letters.retry(bus, dead.id, actor="test")
    bus.dispatch(Chain(Call(3), Unlimited(4)))
    assert after(harness, 0, bus) == []
    assert after(harness, 60, bus) + after(harness, 1, bus) + after(harness, 1, bus) == [2, 1, 3, 4]
