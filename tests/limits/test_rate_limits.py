import contextlib
import time
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buslens.bus import (
    Bus,
    Chain,
    CircuitBreaker,
    ConcurrencyLimit,
    ConfigurationError,
    LimitError,
    RateLimit,
    Retry,
    RetryAfter,
)
from buslens.bus.controls import dead_letters
from buslens.bus.limits.definitions import Terms
from buslens.bus.limits.inspection import find_key, key_states, known_limits, place_in_line
from buslens.bus.limits.state import KeyState
from buslens.bus.messages.headers import LimitKey
from buslens.bus.testing import Harness
from support.buses import dead_headers, drain, listening, stored
from support.calls import Call, Unlimited, after, by_tenant, calls
from support.depot import ShipOrder


@given(
    st.sampled_from([1, 3, 50, 250]),
    st.lists(st.tuples(st.floats(0, 4), st.integers(1, 120)), min_size=1, max_size=120),
)
def test_no_window_ever_holds_more_than_the_limit(allowed, arrivals):
    state, now, starts = KeyState(LimitKey("api", "", ""), Terms("rate", allowed, 10)), 0.0, []
    for gap, cost in arrivals:
        state.terms = Terms("rate", allowed, 10, min(cost, allowed))
        now = state.ready_at(now + gap)
        assert state.ready_at(now) == now
        state.charge("id", now, now)
        starts.append((now, state.terms.cost))
    for first, _ in starts:
        assert sum(cost for at, cost in starts if first <= at < first + 10) <= allowed


def test_ten_messages_at_one_an_hour_run_an_hour_apart(bus, harness):
    calls(bus, RateLimit("api", 1, per=3600), retry=Retry(max_retries=0))
    bus.dispatch_many(map(Call, range(10)))
    assert after(harness, 0, bus) == [0]
    for n in range(1, 10):
        assert after(harness, 3500, bus) == []
        assert after(harness, 100, bus) == [n]
    assert bus.attempts == [1] * 10


def test_time_without_workers_builds_up_no_credit(bus, harness):
    calls(bus, RateLimit("api", 2, per=60))
    bus.dispatch_many(map(Call, range(10)))
    assert after(harness, 0, bus) == [0, 1]
    assert after(harness, 86400, bus) == [2, 3]


def test_a_backlog_holds_up_no_other_key_or_type(bus, harness):
    calls(bus, RateLimit("api", 1, per=60, key=by_tenant))
    bus.dispatch_many([*map(Call, range(1500)), Call(-1, "other"), Unlimited(-2)])
    with listening(bus) as heard:
        assert sorted(after(harness, 0, bus)) == [-2, -1, 0]
    assert len(heard.events("message_throttled")) == 1499
    assert [(state.key.label, state.waiting) for state, _ in key_states(bus.store, "api")] == [
        ("acme", 1499),
        ("other", 0),
    ]


def test_allowance_and_cost_can_depend_on_the_message(bus, harness):
    allowance = {"acme": 5, "other": 2}
    calls(
        bus, RateLimit("api", lambda call: allowance[call.tenant], 60, by_tenant, cost=lambda call: call.cost)
    )
    bus.dispatch_many([Call(1, cost=3), Call(2, cost=3), Call(3), *(Call(n, "other") for n in (4, 5, 6))])
    assert sorted(after(harness, 0, bus)) == [1, 4, 5]
    allowance["acme"] = 7
    assert after(harness, 1, bus) == [2, 3]


@pytest.mark.parametrize(
    ("limits", "starts"),
    [
        ([RateLimit("api", 3, per=3600)], 2),
        ([RateLimit("api", 1, per=3600, key=lambda call: call.n)], 4),
        ([], 4),
    ],
    ids=["raised", "keyed otherwise", "removed"],
)
def test_a_deploy_that_changes_the_limit_reaches_the_backlog(bus, limits, starts):
    calls(bus, RateLimit("api", 1, per=3600))
    bus.dispatch_many(map(Call, range(5)))
    drain(bus)
    with contextlib.closing(Bus()) as newer:
        calls(newer, *limits)
        drain(newer)
    assert sorted(newer.ran) == [1, 2, 3, 4][:starts]
    assert sum(state.waiting for state, _ in key_states(bus.store, "api")) == 4 - starts


def test_several_limits_are_all_checked_before_any_is_charged(bus, harness):
    calls(bus, RateLimit("daily", 3, per=86400), RateLimit("minute", 1, per=60, key=by_tenant))
    bus.dispatch_many(map(Call, range(5)))
    assert [after(harness, seconds, bus) for seconds in (0, 1, 60, 60, 60, 86400)] == [
        [0],
        [],
        [1],
        [2],
        [],
        [3],
    ]


def test_keys_take_turns_under_a_shared_limit(bus, harness):
    calls(bus, RateLimit("each", 100, per=60, key=by_tenant), RateLimit("all", 2, per=60))
    bus.dispatch_many(map(Call, range(50)))
    after(harness, 0, bus)
    bus.dispatch(Call(-1, "quiet"))
    after(harness, 1, bus)
    [quiet] = [row for row in stored(bus) if b"quiet" in row.body]
    assert place_in_line(bus.store, quiet).ahead == 1
    assert after(harness, 60, bus) == [2, -1]


def test_one_limit_is_shared_by_types_and_queues(bus, harness):
    @dataclass(frozen=True)
    class Upload(Call): ...

    limit = RateLimit("api", 3, per=60, key=by_tenant)
    calls(bus, limit)
    bus.route(Upload, queue="uploads", limits=[limit])
    bus.dispatch_many([*map(Call, range(4)), *map(Upload, range(4, 8))])
    assert [len(after(harness, seconds, bus)) for seconds in (0, 60, 60)] == [3, 3, 2]
    [known] = known_limits(bus.store)
    assert (known.allowed, known.period, known.queues) == (3, 60, ("default", "uploads"))


def test_it_holds_in_chains_on_retries_and_on_manual_retries(bus, harness):
    calls(bus, RateLimit("api", 1, per=60), retry=Retry(1, delay=0))
    bus.errors[2] = [OSError(), OSError()]
    bus.dispatch(Chain(Call(1), Call(2), Call(3)))
    assert [after(harness, seconds, bus) for seconds in (0, 60, 60)] == [[1], [2], [2]]
    dead_letters.retry(bus, stored(bus, "dead")[0].id, actor="test")
    assert [after(harness, seconds, bus) for seconds in (0, 60, 60)] == [[], [2], [3]]


def test_a_429_pauses_the_whole_key_and_keeps_the_order(bus, harness):
    limit = RateLimit("api", 100, per=1, key=by_tenant)
    calls(bus, limit, retry=Retry(max_retries=0))
    bus.errors[1] = [RetryAfter("120", pause=limit)]
    bus.dispatch_many(map(Call, range(4)))
    assert after(harness, 0, bus) == [0, 1]
    bus.dispatch(Call(-1, "other"))
    assert after(harness, 100, bus) == [-1]
    assert after(harness, 20, bus) == [1, 2, 3]


def test_the_expected_start_follows_the_place_in_line(bus, harness):
    calls(bus, RateLimit("api", 10, per=60))
    bus.dispatch_many(map(Call, range(400)))
    after(harness, 0, bus)
    place = place_in_line(bus.store, stored(bus)[340])
    assert place.ahead == 340
    assert place.expected_at - bus.clock() == pytest.approx(35 * 60, rel=0.01)


def test_idle_keys_are_cleaned_away(bus, harness):
    calls(
        bus, RateLimit("api", 1, 60, by_tenant), ConcurrencyLimit("one", key=by_tenant), CircuitBreaker("up")
    )
    bus.dispatch_many(Call(n, f"tenant {n % 20}") for n in range(40))
    assert [len(after(harness, seconds, bus)) for seconds in (0, 60)] == [20, 20]
    after(harness, 121, bus)
    with bus.store._file.read() as connection:
        spaces = connection.execute("SELECT DISTINCT space FROM records").fetchall()
    assert sorted(spaces) == [("limit-salt",), ("limits",), ("workers",)]


def test_a_permit_that_is_not_used_in_time_lapses_and_is_refunded(bus):
    calls(bus, RateLimit("api", 1, per=3600))
    bus.dispatch(Call(1))
    commit, stalls = bus.store.commit, [0.2]

    def slow_commit(groups, *, durable=True):
        conflicts = commit(groups, durable=durable)
        if durable and stalls and stored(bus, "leased"):
            time.sleep(stalls.pop())
        return conflicts

    bus.store.commit = slow_commit
    started = bus.clock()
    drain(bus)
    [(charged_at, cost)] = key_states(bus.store, "api")[0][0].starts
    assert (bus.attempts, stalls, cost) == ([1], [], 1)
    assert charged_at > started + 0.2 + 0.25


@dataclass(frozen=True)
class Keyed(Call):
    api_key: str = "hunter-two"
    password: str = "bot:hunter-three"


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"key": lambda call: call.api_key}, "hunter-two"),
        ({"key": lambda call: (call.tenant, call.api_key)}, "acme:hunter-two"),
        ({"key": lambda call: (call.tenant, call.password)}, r"acme:bot\:hunter-three"),
        ({"key": lambda call: "live_4eC39HqLyjWDarjtT1zdp7dc"}, "live_4eC39HqLyjWDarjtT1zdp7dc"),
        ({"key": by_tenant, "secret": True}, "acme"),
    ],
)
def test_a_key_that_is_a_secret_is_masked_and_can_still_be_found(bus, harness, options, key):
    calls(bus, RateLimit("api", 1, per=60, **options))
    bus.dispatch_many([Keyed(1), Keyed(2)])
    after(harness, 0, bus)
    state = find_key(bus.store, "api", key)
    assert state.key.label == f"[redacted] {state.key.digest[:6]}"
    [row] = stored(bus)
    assert key not in f"{state} {row.lane} {row.headers}"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"key": lambda call: call.missing}, "key function of api failed on .*Call: AttributeError"),
        ({"key": lambda call: call}, "gave a Call. Return text"),
        ({"cost": lambda call: 11}, "costs 11, more than the 10"),
        ({"cost": lambda call: 0.5}, "gave 0.5, not a whole number"),
    ],
)
def test_a_function_that_cannot_work_is_refused_at_dispatch(bus, options, said):
    calls(bus, RateLimit("api", 10, per=60, **options))
    with pytest.raises(LimitError, match=said):
        bus.dispatch(Call(1))
    assert stored(bus) == []


@pytest.mark.parametrize("parked_first", [False, True])
def test_a_function_that_fails_in_the_worker_loses_no_message(bus, harness, parked_first):
    plans = {1: 1, 2: 1, 3: 1}
    calls(bus, RateLimit("api", lambda call: plans[call.n], per=60), retry=Retry(max_retries=0))
    _, broken, _ = bus.dispatch_many(map(Call, plans))
    if parked_first:
        after(harness, 0, bus)
    del plans[2]
    after(harness, 0, bus)
    after(harness, 60, bus)
    assert "The n function of api failed" in dead_headers(bus).history[0].failures[0].message
    plans[2] = 1
    dead_letters.retry(bus, broken.id, actor="test")
    after(harness, 60, bus)
    assert (bus.ran, stored(bus)) == ([1, 3, 2], [])


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda bus: RateLimit("api", 0, per=60), "n of api must be a whole number from 1"),
        (lambda bus: RateLimit("api", 2.5, per=60), "n of api must be a whole number"),
        (lambda bus: RateLimit("api", 1, per=0), "per of api must be above zero"),
        (lambda bus: RateLimit("api", 1, per="1m"), "number of seconds or a timedelta"),
        (lambda bus: RateLimit("api", 1, per=1, key="tenant"), "must be a function"),
        (lambda bus: RateLimit("api", 1, per=1, cost=2), "can never fit"),
        (lambda bus: RateLimit(10, 60, 1), "A limit's name"),
        (lambda bus: bus.route(Call, limits=["10/m"]), "takes a list such as"),
        (lambda bus: bus.route(Call, transport="sync", limits=[ConcurrencyLimit("one")]), "needs a queue"),
        (
            lambda bus: [
                bus.route(kind, limits=[RateLimit("api", n, 1)]) for n, kind in enumerate((Call, str), 1)
            ],
            "Two different limits are named api",
        ),
    ],
)
def test_a_nonsensical_limit_is_refused(mistake, said):
    with pytest.raises(ConfigurationError, match=said):
        mistake(Bus(transports={"sync": "sync://"}))


def test_the_oldest_wait_under_a_second_limit_moves_on_with_the_line(bus):
    bus.route(ShipOrder, limits=[RateLimit("tight", 1, per=10), RateLimit("loose", 100, per=10)])

    @bus.handler
    def ship(message: ShipOrder): ...

    with Harness(bus) as harness:
        bus.dispatch_many(map(ShipOrder, range(2)))
        for order in range(10):
            harness.drain()
            harness.advance(11)
            bus.dispatch(ShipOrder(order))
        harness.drain()
        assert bus.clock() - key_states(bus.store, "loose")[0][0].waiting_since < 30
