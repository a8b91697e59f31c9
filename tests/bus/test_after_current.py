import contextlib
from dataclasses import dataclass

import pytest

from buslens.bus import Bus, Context, Retry
from support.buses import drain, listening, stored


@dataclass(frozen=True)
class Parent:
    pass


@dataclass(frozen=True)
class Nested:
    pass


@dataclass(frozen=True)
class Inline:
    name: str


@dataclass(frozen=True)
class Queued:
    name: str


@pytest.fixture
def bus():
    with contextlib.closing(Bus(transports={"sync": "sync://?retry=true"})) as bus:
        bus.route(Queued)
        bus.ran = []

        @bus.handler
        def follower(message: Inline | Queued):
            bus.ran.append(message.name)
            if message.name == "fails":
                raise OSError("follower")

        yield bus


@pytest.fixture(params=["inline", "sync transport", "worker"])
def run_parent(request, bus, dispatch):
    """Runs Parent once in each place where a handler can run, and then all that it sent."""
    if request.param != "inline":
        place = {"transport": "sync"} if request.param == "sync transport" else {"queue": "default"}
        bus.route(Parent, retry=Retry(max_retries=0), **place)

    def run():
        with contextlib.suppress(OSError):
            dispatch(bus, Parent())
        drain(bus)
        return bus.ran

    return run


@pytest.mark.parametrize("kind", [Inline, Queued])
def test_they_go_out_in_order_after_their_handler(bus, run_parent, kind):
    @bus.handler
    def parent(message: Parent):
        bus.dispatch(kind("first"), after_current=True)
        bus.dispatch_many([kind("second"), kind("third")], after_current=True)
        assert stored(bus, "ready") == []
        bus.ran.append("parent")

    assert run_parent() == ["parent", "first", "second", "third"]


@pytest.mark.parametrize("kind", [Inline, Queued])
def test_a_failed_handlers_are_discarded_and_its_siblings_survive(bus, run_parent, kind):
    @bus.handler
    def fails(message: Parent):
        bus.dispatch(kind("lost"), after_current=True)
        raise OSError

    @bus.handler
    async def works(message: Parent):
        await bus.dispatch_async(kind("kept"), after_current=True)

    with listening(bus) as heard:
        assert run_parent() == ["kept"]
    [discarded] = heard.events("discarded")
    assert (discarded.envelope.message, discarded.reason) == (
        kind("lost"),
        "the handler that dispatched it failed",
    )
    assert [event.envelope.message for event in heard.events("released")] == [kind("kept")]
    assert len(heard.events("held")) == 2


def test_a_failed_nested_dispatch_loses_its_own_even_when_caught(bus, run_parent):
    @bus.handler
    def nested(message: Nested):
        bus.dispatch(Queued("lost"), after_current=True)
        raise OSError

    @bus.handler
    def parent(message: Parent):
        bus.dispatch(Queued("before"), after_current=True)
        with contextlib.suppress(OSError):
            bus.dispatch(Nested())
        bus.dispatch(Queued("after"), after_current=True)

    assert run_parent() == ["before", "after"]


def test_one_that_fails_does_not_stop_the_others(bus, run_parent):
    @bus.handler
    def parent(message: Parent):
        bus.dispatch_many([Inline("fails"), Inline("runs"), Queued("sent")], after_current=True)

    assert run_parent() == ["fails", "runs", "sent"]


def test_the_caller_hears_of_an_inline_one_that_failed(bus):
    @bus.handler
    def parent(message: Parent):
        bus.dispatch(Inline("fails"), after_current=True)

    with pytest.raises(OSError, match="follower"):
        bus.dispatch(Parent())


@pytest.mark.parametrize("place", [{"transport": "sync"}, {"queue": "default"}])
def test_only_those_of_the_attempt_that_succeeded_go_out(bus, place):
    bus.route(Parent, retry=Retry(delay=0), **place)

    @bus.handler
    def parent(message: Parent, context: Context):
        bus.dispatch(Queued(f"attempt {context.attempt}"), after_current=True)
        if context.attempt < 3:
            raise OSError

    bus.dispatch(Parent())
    drain(bus)
    assert bus.ran == ["attempt 3"]


def test_outside_a_handler_there_is_nothing_to_wait_for(bus):
    bus.dispatch(Inline("now"), after_current=True)
    assert bus.ran == ["now"]
