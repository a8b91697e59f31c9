import contextlib
from dataclasses import dataclass

import pytest

from buslens.bus import (
    Bus,
    ConfigurationError,
    Context,
    EncodingError,
    Retry,
    RetryAfter,
    StoreError,
    SyncTransport,
    Unrecoverable,
)
from buslens.bus.controls import dead_letters
from support.buses import dead_headers, drain, listening, stored

BOTH = "sync://?retry=true&failure_transport=true"


@dataclass(frozen=True)
class Webhook:
    event: str = "paid"


@pytest.fixture
def webhooks():
    """A bus whose one handler raises the given errors in turn. `bus.attempts` lists its runs."""
    with contextlib.ExitStack() as stack:

        def make(transport, *errors, max_retries=1):
            bus = stack.enter_context(contextlib.closing(Bus(transports={"webhooks": transport})))
            # An hour's delay shows that the caller never waits.
            bus.route(Webhook, transport="webhooks", retry=Retry(max_retries, delay=3600))
            bus.attempts, remaining = [], list(errors)

            @bus.handler
            def handle(message: Webhook, context: Context):
                bus.attempts.append(context.attempt)
                if remaining:
                    raise remaining.pop(0)
                return "done"

            return bus

        yield make


def of_sync_and_workers(heard):
    return [name for name in heard.names if name.startswith(("sync_", "message_"))]


def test_with_no_flags_it_runs_once_raises_and_signals_the_failure(webhooks, dispatch):
    bus = webhooks("sync://", OSError("down"))
    with listening(bus) as heard, pytest.raises(OSError, match="down"):
        dispatch(bus, Webhook())
    assert (bus.attempts, of_sync_and_workers(heard), stored(bus)) == ([1], ["sync_failed"], [])


def test_one_retry_and_two_failures(webhooks, dispatch):
    bus = webhooks("sync://?retry=true", OSError("first"), OSError("second"))
    with listening(bus) as heard, pytest.raises(OSError, match="second"):
        dispatch(bus, Webhook())
    assert of_sync_and_workers(heard) == ["sync_failed", "sync_retrying", "sync_failed"]
    assert [event.will_retry for event in heard.events("sync_failed")] == [True, False]


def test_a_retry_that_succeeds_gives_its_result(webhooks, dispatch):
    bus = webhooks(BOTH, OSError())
    envelope = dispatch(bus, Webhook())
    assert (envelope.result, envelope.dead, bus.attempts, stored(bus)) == ("done", False, [1, 2], [])


def test_retry_after_is_retried_at_once_and_within_max_retries(webhooks):
    bus = webhooks("sync://?retry=true", *[RetryAfter(3600)] * 9, max_retries=2)
    with pytest.raises(RetryAfter):
        bus.dispatch(Webhook())
    assert bus.attempts == [1, 2, 3]


def test_unrecoverable_is_not_retried(webhooks):
    bus = webhooks(BOTH, Unrecoverable("bad signature"))
    assert bus.dispatch(Webhook()).dead
    assert bus.attempts == [1]


def test_the_final_failure_is_a_dead_letter_that_a_worker_retries(webhooks, dispatch):
    bus = webhooks(BOTH, OSError("first"), OSError("second"))
    envelope = dispatch(bus, Webhook())
    assert envelope.dead
    assert [each.failures[0].message for each in dead_headers(bus).history] == ["first", "second"]
    dead_letters.retry(bus, envelope.id, actor="test")
    drain(bus)
    assert (bus.attempts, stored(bus)) == ([1, 2, 3], [])


def test_a_handler_that_succeeded_is_not_run_again_here_or_in_the_worker(webhooks):
    bus, ran = webhooks(BOTH, OSError(), OSError()), []

    @bus.handler
    def sibling(message: Webhook):
        ran.append(message)

    dead_letters.retry(bus, bus.dispatch(Webhook()).id, actor="test")
    drain(bus)
    assert (ran, bus.attempts) == ([Webhook()], [1, 2, 3])


def test_a_dead_letter_that_cannot_be_stored_is_raised(webhooks, monkeypatch):
    bus = webhooks("sync://?failure_transport=true", OSError("down"))

    def full(*_):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(bus.store, "commit", full)
    with pytest.raises(OSError, match="could not be kept as a dead letter: The disk is full"):
        bus.dispatch(Webhook())


def test_what_could_not_be_a_dead_letter_is_refused_before_it_runs(webhooks):
    bus = webhooks(BOTH)
    with pytest.raises(EncodingError):
        bus.dispatch(Webhook(object()))
    assert bus.attempts == []


def test_options_win_over_the_url_and_flags_are_read_as_typed():
    transport = SyncTransport(" SYNC://?Retry=TRUE&failure_transport=1 ", failure_transport=False)
    assert (transport.retry, transport.failure_transport) == (True, False)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda bus: SyncTransport("sync://?retries=3"), "no option 'retries'"),
        (lambda bus: SyncTransport("sync://?retry=3"), "must be true or false"),
        (lambda bus: SyncTransport("kafka://user:secret@host"), r"^kafka://\.\.\. is not a transport"),
        (lambda bus: bus.dispatch(Webhook(), delay=5), "sync transport, so it cannot be delayed"),
        (lambda bus: bus.route(str, transport="webhook"), "no transport named 'webhook'; it has webhooks"),
        (lambda bus: bus.route(str, transport="webhooks", timeout=5), "timeout cannot be enforced"),
        (lambda bus: bus.route(str, transport="webhooks", queue="q"), "not both"),
    ],
)
def test_mistakes_are_refused(webhooks, mistake, said):
    with pytest.raises(ConfigurationError, match=said):
        mistake(webhooks("sync://"))
