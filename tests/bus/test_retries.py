import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, make_dataclass
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest
from msgspec.structs import replace

from buslens.bus import Bus, ConfigurationError, Context, Retry, RetryAfter, Unrecoverable
from buslens.bus.controls import dead_letters
from buslens.bus.diagnostics.failure import Failure
from buslens.bus.errors import Conflict
from buslens.bus.handling.verdict import Standing, judge
from buslens.bus.stores.contract import Insert
from support.buses import Clock, dead_headers, drain, listening, stored

AT_ONCE = Retry(delay=0)


@dataclass(frozen=True)
class Charge:
    cents: int = 1


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def bus(clock):
    with contextlib.closing(Bus(clock=clock)) as bus:
        yield bus


def handler_raising(bus, *errors, name="charge"):
    """A handler that raises these in turn and then succeeds. Gives the attempt numbers it has seen."""
    attempts, remaining = [], list(errors)

    @bus.handler(name=name)
    def charge(message: Charge, context: Context):
        attempts.append(context.attempt)
        if remaining:
            raise remaining.pop(0)

    return attempts


@pytest.mark.parametrize(
    ("policy", "waits"),
    [((1, 2, 10), [1, 2, 4, 8, 10]), ((1, 1, 0.5), [0.5] * 5), ((timedelta(minutes=1), 1, 3600), [60] * 5)],
)
def test_backoff(policy, waits):
    assert [Retry(5, *policy, jitter=0).backoff(used) for used in range(5)] == waits


def test_jitter_still_spreads_waits_at_the_cap():
    waits = {Retry(max_delay=10).backoff(100_000) for _ in range(50)}
    assert len(waits) == 50
    assert 9 <= min(waits) < max(waits) <= 10


@pytest.mark.parametrize(
    ("given", "wait"),
    [
        (30, 30),
        (timedelta(minutes=1), 60),
        (" 2.5 ", 2.5),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("Thursday, 01-Jan-70 00:02:00 GMT", 20),
        ("1970-01-01T00:02:00Z", 20),
        (datetime.fromtimestamp(50, UTC), 0),
        (-5, 0),
        (None, None),
        ("soon", None),
        ("inf", None),
    ],
)
def test_retry_after_reads_what_servers_send(given, wait):
    assert RetryAfter(given).wait(now=100) == wait


def test_retry_after_refuses_a_naive_time():
    with pytest.raises(ConfigurationError, match="time zone"):
        RetryAfter(datetime(2030, 1, 1))  # noqa: DTZ001


def test_the_verdict_ignores_order_and_takes_the_longest_wait():
    errors = [OSError(), RetryAfter(40), Unrecoverable(), ExceptionGroup("tasks", [RetryAfter(7)])]
    faults = [(Failure(type(error).__name__, ""), error) for error in errors]
    [verdict] = {judge(order, Retry(jitter=0), Standing(), 0) for order in permutations(faults)}
    assert (verdict.cause, verdict.wait) == ("failure", 40)
    assert [failure.type for failure in verdict.given_up] == ["Unrecoverable"]


def test_three_retries_mean_four_runs_and_every_error_is_kept(bus, caplog):
    bus.route(Charge, retry=AT_ONCE)
    attempts = handler_raising(bus, *(OSError(f"down {n}") for n in range(9)))
    sent = bus.dispatch(Charge())
    with listening(bus, skip=("worker_", "outcomes_", "handler_")) as heard:
        drain(bus)
    assert attempts == [1, 2, 3, 4]
    assert stored(bus, "dead")[0].id == sent.id
    headers = dead_headers(bus)
    assert [each.failures[0].message for each in headers.history] == ["down 0", "down 1", "down 2", "down 3"]
    assert headers.reason == "all 3 retries are used"
    assert heard.names == ["message_received", "message_failed", "message_retried"] * 3 + [
        "message_received",
        "message_failed",
        "message_dead_lettered",
    ]
    [logged] = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert logged.exc_info[0] is OSError


def test_a_retry_waits_for_its_time(bus, clock):
    bus.route(Charge, retry=Retry(delay=600))
    attempts = handler_raising(bus, OSError())
    bus.dispatch(Charge())
    drain(bus)
    assert attempts == [1]
    clock.ahead = 661
    drain(bus)
    assert attempts == [1, 2]
    assert stored(bus) == []


@pytest.mark.parametrize(
    ("retry", "error"),
    [
        (AT_ONCE, Unrecoverable("no such card")),
        (Retry(delay=0, never=LookupError), KeyError()),
        (Retry(delay=0, on=(OSError,)), KeyError()),
    ],
)
def test_some_failures_are_final_at_once(bus, retry, error):
    bus.route(Charge, retry=retry)
    attempts = handler_raising(bus, error)
    bus.dispatch(Charge())
    drain(bus)
    assert attempts == [1]
    assert dead_headers(bus).reason == f"{type(error).__name__} is never retried"


def test_retry_after_uses_no_retry_and_ends_at_its_deadline(bus, clock):
    bus.route(Charge, retry=Retry(max_retries=0))
    attempts = handler_raising(bus, *[RetryAfter(timedelta(days=2))] * 9)
    bus.dispatch(Charge())
    for _ in range(6):
        drain(bus)
        clock.ahead += 2 * 86400
    assert attempts == [1, 2, 3, 4]
    assert "deadline of 7 d" in dead_headers(bus).reason


def test_a_handler_that_succeeded_never_runs_again(bus):
    bus.route(Charge, retry=Retry(1, delay=0))
    mail = handler_raising(bus, name="mail")
    charge = handler_raising(bus, OSError(), OSError(), OSError())
    sent = bus.dispatch(Charge())
    drain(bus)
    dead_letters.retry(bus, sent.id, actor="test")
    drain(bus)
    assert (mail, charge) == ([1], [1, 2, 3, 4])
    assert stored(bus) == []


def test_an_unrecoverable_handler_sits_out_its_siblings_retries(bus):
    bus.route(Charge, retry=AT_ONCE)
    final = handler_raising(bus, Unrecoverable("closed account"), name="final")
    flaky = handler_raising(bus, OSError(), name="flaky")
    sent = bus.dispatch(Charge())
    drain(bus)
    assert (final, flaky) == ([1], [1, 2])
    assert [failure.message for failure in dead_headers(bus).history[-1].failures] == ["closed account"]
    dead_letters.retry(bus, sent.id, actor="test")
    drain(bus)
    assert (final, flaky, stored(bus)) == ([1, 3], [1, 2], [])


def test_a_handler_that_was_given_up_under_its_new_name_is_not_run_under_its_old(bus, clock):
    bus.route(Charge, retry=Retry(delay=60))
    handler_raising(bus, OSError(), name="flaky")

    @bus.handler(name="new", aliases=["old"])
    def renamed(message: Charge):
        raise Unrecoverable("closed account")

    bus.dispatch(Charge())
    drain(bus)
    clock.ahead = 100
    with contextlib.closing(Bus(clock=clock)) as older:
        older.route(Charge)
        flaky, old = handler_raising(older, name="flaky"), handler_raising(older, name="old")
        drain(older)
    assert (flaky, old) == ([2], [])


def test_the_wait_for_a_deploy_starts_anew_after_any_worker_has_known_the_type(bus, clock):
    bus.route(Charge)
    attempts = handler_raising(bus, RetryAfter(600))
    bus.dispatch(Charge())
    with contextlib.closing(Bus(clock=clock)) as older:
        for release in (older, bus, older, bus):
            drain(release, queues=("default",))
            clock.ahead += 1000
    assert (attempts, stored(bus)) == ([2, 4], [])


def test_a_dead_letter_that_lacks_a_new_field_runs_once_the_code_is_mended(bus):
    def release(*field):
        kind, later = make_dataclass("Charge", [("cents", int), field]), Bus()
        later.message(kind, name=sent.type)
        later.route(kind)

        @later.handler
        def charge(message: kind):
            ran.append((message.cents, message.currency))

        with contextlib.closing(later):
            drain(later)

    bus.route(Charge)
    sent, ran = bus.dispatch(Charge(7)), []
    release("currency", str)
    assert "currency" in dead_headers(bus).history[0].failures[0].message
    dead_letters.retry(bus, sent.id, actor="test")
    release("currency", str, "EUR")
    assert (ran, stored(bus)) == ([(7, "EUR")], [])


def test_work_that_a_middleware_failed_to_commit_runs_again():
    commits = [OSError("commit failed")]

    async def unit_of_work(envelope, next):
        await next(envelope)
        if envelope.handling and commits:
            raise commits.pop()

    with contextlib.closing(Bus(middleware=[unit_of_work])) as bus:
        bus.route(Charge, retry=AT_ONCE)
        attempts = handler_raising(bus)
        bus.dispatch(Charge())
        drain(bus)
    assert attempts == [1, 2]


@pytest.fixture
def dead(bus):
    bus.route(Charge, retry=Retry(max_retries=0))
    attempts = handler_raising(bus, OSError(), OSError())
    sent = bus.dispatch(Charge())
    drain(bus)
    return sent.id, attempts


def test_concurrent_retries_run_it_once(bus, dead):
    message_id, attempts = dead

    def press(_):
        with contextlib.suppress(Conflict):
            dead_letters.retry(bus, message_id, actor="test")
            return True

    with ThreadPoolExecutor(8) as operators:
        assert list(operators.map(press, range(8))).count(True) == 1
    drain(bus)
    assert attempts == [1, 2]
    with pytest.raises(Conflict, match="failed again since you saw it"):
        dead_letters.retry(bus, message_id, actor="test", death=1)


def test_a_removal_can_be_undone_for_a_day(bus, clock, dead):
    message_id, _ = dead
    dead_letters.remove(bus, message_id, actor="test")
    with pytest.raises(Conflict, match="it was removed"):
        dead_letters.retry(bus, message_id, actor="test")
    clock.ahead = 86000
    drain(bus)
    dead_letters.restore(bus, message_id, actor="test")
    dead_letters.remove(bus, message_id, actor="test")
    clock.ahead += 86401
    drain(bus)
    assert stored(bus) == []


def test_an_unknown_type_waits_for_a_deploy_and_then_keeps_its_bytes(bus, clock):
    bus.route(Charge)
    sent = bus.dispatch(Charge(7))
    with contextlib.closing(Bus(clock=clock)) as older:
        drain(older, queues=("default",))
        assert [row.state for row in stored(bus)] == ["ready"]
        clock.ahead = 301
        drain(older, queues=("default",))
    assert stored(bus, "dead")[0].body == b'{"cents":7}'
    assert "aliases=" in dead_headers(bus).history[0].failures[0].message
    attempts = handler_raising(bus)
    dead_letters.retry(bus, sent.id, actor="test")
    drain(bus)
    assert attempts == [3]


@pytest.mark.parametrize(
    "damage", [{"body": b"\xff\x00 not json"}, {"headers": b"\xff"}, {"body": b'{"cents":"x"}'}]
)
def test_an_undecodable_message_is_a_dead_letter_with_its_exact_bytes(bus, damage):
    bus.route(Charge)
    attempts = handler_raising(bus)
    bus.dispatch(Charge())
    damaged = replace(stored(bus)[0], id="damaged", **damage)
    bus.store.commit([[Insert(damaged)]])
    drain(bus)
    dead_letters.retry(bus, "damaged", actor="test")
    drain(bus)
    [row] = stored(bus)
    assert (row.state, row.deaths) == ("dead", 2)
    assert all(getattr(row, name) == value for name, value in damage.items())
    assert attempts == [1]


def test_a_queued_message_with_no_handler_is_a_dead_letter(bus):
    bus.route(Charge)
    bus.dispatch(Charge())
    drain(bus)
    assert dead_headers(bus).reason == "no handler was found"
