import contextlib
import itertools
from dataclasses import dataclass

import pytest

from buslens.bus import (
    Bus,
    Chain,
    ChainFailure,
    ConfigurationError,
    Context,
    EncodingError,
    NoHandler,
    Retry,
    RetryAfter,
    Unrecoverable,
)
from buslens.bus.chains.stored import waiting_steps
from buslens.bus.controls import dead_letters
from support.buses import Clock, dead_headers, drain, listening, stored


@dataclass(frozen=True)
class Step:
    name: str


class Inline(Step): ...


class Media(Step): ...


class Mail(Step): ...


class Webhook(Step): ...


@dataclass(frozen=True)
class Orphan:
    pass


@pytest.fixture
def bus():
    """`bus.does[name]` lists what a step's next runs do: an error to raise, or a function of the context."""
    transports = {"sync": "sync://?retry=true&failure_transport=true"}
    with contextlib.closing(Bus(transports=transports, clock=Clock())) as bus:
        bus.route(Media, queue="media", retry=Retry(1, delay=0))
        bus.route(Mail, queue="mail", retry=Retry(0))
        bus.route(Webhook, transport="sync", retry=Retry(1, delay=0))
        bus.ran, bus.does, bus.failures = [], {}, []

        @bus.handler
        def step(message: Step, context: Context):
            bus.ran.append(message.name)
            if context.failure:
                bus.failures.append(context.failure)
            if bus.does.get(message.name):
                action = bus.does[message.name].pop(0)
                if isinstance(action, Exception):
                    raise action
                action(context)

        yield bus


def leftovers(bus, envelope):
    return stored(bus) + waiting_steps(bus.store, envelope.id)


@pytest.mark.parametrize(
    "kinds", list(itertools.product([Inline, Media, Webhook], [Inline, Mail, Webhook], [Inline, Media]))
)
def test_steps_run_in_order_wherever_each_is_routed(bus, dispatch, kinds):
    steps = [kind(name) for kind, name in zip(kinds, "abc", strict=True)]
    with listening(bus) as heard:
        first = dispatch(bus, Chain(*steps, on_error=Inline("unused")))
        drain(bus)
    assert bus.ran == ["a", "b", "c"]
    assert [name for name in heard.names if "chain" in name] == ["chain_advanced"] * 2 + ["chain_completed"]
    envelopes = [event.envelope for event in heard.events("handler_success")]
    assert [(each.chain_id, each.headers.chain.position) for each in envelopes] == [
        (first.id, n) for n in range(3)
    ]
    assert [each.parent_id for each in envelopes[1:]] == [each.id for each in envelopes[:2]]
    assert leftovers(bus, first) == []


def test_only_the_current_step_is_queued_and_on_its_own_queue(bus):
    first = bus.dispatch(Chain(Media("a"), Chain(Mail("b"), Media("c"))))
    assert [row.id for row in stored(bus)] == [first.id]
    drain(bus, queues=("media",))
    assert [row.queue for row in stored(bus)] == ["mail"]
    assert [step.body for step in waiting_steps(bus.store, first.id)][:1] == [b'{"name":"c"}']


@pytest.mark.parametrize("kind", [Inline, Media, Webhook])
def test_a_running_step_can_prepend_and_append(bus, kind):
    def edit(context):
        context.chain.append(kind("y"))
        context.chain.prepend(kind("p"), kind("q"))
        context.chain.append(Mail("z"))

    bus.does = {"a": [edit], "p": [lambda context: context.chain.prepend(Inline("p2"))]}
    with listening(bus) as heard:
        bus.dispatch(Chain(kind("a"), kind("b")))
        drain(bus)
    assert bus.ran == ["a", "p", "p2", "q", "b", "y", "z"]
    link = heard.events("chain_completed")[0].envelope.headers.chain
    assert (link.position, link.length) == (6, 7)


@pytest.mark.parametrize("kind", [Inline, Media])
def test_a_lone_message_becomes_a_chain_by_adding_a_step(bus, kind):
    bus.does = {"a": [lambda context: context.chain.append(Mail("b"))]}
    bus.dispatch(kind("a"))
    drain(bus)
    assert bus.ran == ["a", "b"]


@pytest.mark.parametrize("kind", [Media, Webhook])
def test_steps_added_by_a_failed_handler_are_dropped_and_by_its_sibling_kept_once(bus, kind):
    def add_and_fail(context):
        context.chain.append(Mail("dropped"))
        raise OSError

    @bus.handler
    def sibling(message: kind, context: Context):
        context.chain.append(Mail("kept"))

    bus.does = {"a": [add_and_fail]}
    bus.dispatch(Chain(kind("a"), Mail("b")))
    drain(bus)
    assert bus.ran == ["a", "a", "b", "kept"]


def test_retry_after_keeps_the_rest(bus):
    bus.does = {"a": [RetryAfter(60)]}
    bus.dispatch(Chain(Mail("a"), Mail("b"), on_error=Mail("error")))
    drain(bus)
    assert bus.ran == ["a"]
    bus.clock.ahead = 61
    drain(bus)
    assert bus.ran == ["a", "a", "b"]


@pytest.mark.parametrize("on_error", [Inline, Mail])
@pytest.mark.parametrize(
    ("before", "kind", "runs"), [(Media, Media, 2), (Inline, Webhook, 2), (Mail, Inline, 1)]
)
def test_a_final_failure_stops_the_rest_and_a_retry_resumes_it(bus, before, kind, runs, on_error):
    bus.does = {"b": [OSError(f"failure {n}") for n in range(2 * runs)]}
    first = bus.dispatch(Chain(before("a"), kind("b"), Media("c"), on_error=on_error("error")))
    drain(bus)
    failing = ["b"] * runs + ["error"]
    assert bus.ran == ["a", *failing]
    [dead], [failure] = stored(bus), bus.failures
    assert (failure.chain_id, failure.position, failure.step_id) == (first.id, 1, dead.id)
    assert (failure.type, failure.message, failure.attempts) == ("OSError", f"failure {runs - 1}", runs)
    for _ in range(2):
        dead_letters.retry(bus, dead.id, actor="test")
        drain(bus)
    assert bus.ran == ["a", *failing, *failing, "b", "c"]
    assert leftovers(bus, first) == []


def test_an_inline_chain_raises_to_its_caller_after_on_error(bus, dispatch, caplog):
    bus.does = {"a": [KeyError("step")], "error": [OSError("so did on_error")]}
    with listening(bus) as heard, pytest.raises(KeyError, match="step"):
        dispatch(bus, Chain(Inline("a"), Media("b"), on_error=Inline("error")))
    assert (bus.ran, stored(bus)) == (["a", "error"], [])
    assert heard.names.count("chain_failed") == 1
    assert "so did on_error" in caplog.text


def test_a_chain_can_wait_for_its_handler_and_be_delayed(bus):
    chain = Chain(Media("b"), Inline("c"))
    bus.does = {"a": [lambda context: bus.dispatch(chain, after_current=True, delay=60)]}
    bus.dispatch(Media("a"))
    drain(bus)
    assert bus.ran == ["a"]
    bus.clock.ahead = 61
    drain(bus)
    assert bus.ran == ["a", "b", "c"]


def test_later_steps_are_stamped_while_the_dispatcher_is_there():
    current, seen = ["request"], []

    async def stamp(envelope, next):
        if envelope.handling:
            seen.append(envelope.stamps(Step))
        return await next(envelope.with_stamps(Step(current[0])) if envelope.sending else envelope)

    with contextlib.closing(Bus(middleware=[stamp])) as bus:
        bus.route(Media)
        bus.message(Step, allow_no_handler=True)
        bus.dispatch(Chain(Media("a"), Inline("b"), Media("c")))
        current[0] = "worker"
        drain(bus)
    assert seen == [[Step("request")]] * 3


def test_deleting_a_dead_step_for_good_deletes_the_rest(bus):
    bus.does = {"a": [OSError()]}
    first = bus.dispatch(Chain(Mail("a"), Mail("b"), on_error=Mail("error")))
    drain(bus)
    dead_letters.remove(bus, first.id, actor="test")
    bus.clock.ahead = 86401
    drain(bus)
    assert leftovers(bus, first) == []


@pytest.mark.parametrize("kind", [Inline, Media])
def test_a_long_chain_writes_the_same_for_each_step(bus, kind):
    with listening(bus) as heard:
        bus.dispatch(Chain(*(kind(str(n)) for n in range(1000))))
        drain(bus)
    assert bus.ran == [str(n) for n in range(1000)]
    assert max(len(repr(event.envelope)) for event in heard.events("dispatched")) < 1000


@pytest.mark.parametrize(
    ("make", "error", "said"),
    [
        (lambda: Chain(), ConfigurationError, "at least one step"),
        (lambda: Chain([Inline("a")]), ConfigurationError, r"Chain\(\*steps\)"),
        (lambda: Chain(Inline("a"), Media), ConfigurationError, "not the class itself"),
        (
            lambda: Chain(Inline("a"), Chain(Mail("b"), on_error=Mail("c"))),
            ConfigurationError,
            "own on_error",
        ),
        (lambda: Chain(Inline("a"), Orphan()), NoHandler, "could never run. No handler takes .*Orphan"),
        (lambda: Chain(Inline("a"), on_error=Orphan()), NoHandler, "Orphan"),
        (lambda: Chain(Inline("a"), Media("b"), Inline(object())), EncodingError, r"Inline\.name"),
    ],
)
def test_a_chain_that_cannot_work_is_refused_before_any_step_runs(bus, make, error, said):
    with pytest.raises(error, match=said):
        bus.dispatch(make())
    assert (bus.ran, stored(bus)) == ([], [])


@pytest.mark.parametrize("queue", [None, "steps"])
def test_an_on_error_handler_can_take_the_failure_itself(queue, dispatch):
    causes = []
    with contextlib.closing(Bus(default_queue=queue)) as bus:

        @bus.handler
        def fail(message: Media):
            raise Unrecoverable("no such file")

        @bus.handler
        def undo(message: Inline, failure: ChainFailure):
            causes.append(failure.message)

        with contextlib.suppress(Unrecoverable):
            dispatch(bus, Chain(Media("first"), on_error=Inline("undo")))
        if queue:
            drain(bus)
        else:
            with pytest.raises(Unrecoverable, match="not a chain's on_error"):
                dispatch(bus, Inline("alone"))
    assert causes == ["no such file"]


async def drop_unwanted(envelope, next):
    return envelope if envelope.message.name == "unwanted" else await next(envelope)


def test_a_step_that_middleware_drops_is_passed_over_after_an_inline_one_too(bus):
    bus.middleware = [drop_unwanted]
    bus.dispatch(Chain(Inline("a"), Media("unwanted"), Media("b"), Media("unwanted"), Media("c")))
    with listening(bus) as heard:
        drain(bus)
    assert [event.envelope.message.name for event in heard.events("message_handled")] == ["b", "c"]
    assert heard.events("chain_completed")[0].envelope.headers.chain.length == 4


def test_a_sync_steps_dead_letter_counts_only_the_steps_that_are_kept(bus):
    bus.middleware = [drop_unwanted]
    bus.does = {"a": [OSError()] * 10}
    first = bus.dispatch(Chain(Webhook("a"), Media("unwanted"), Media("b")))
    assert first.headers.chain.length == dead_headers(bus).chain.length == 2
