import asyncio
import contextlib
import functools
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from buslens.bus import (
    Bus,
    BuslensError,
    ConfigurationError,
    Context,
    EncodingError,
    Instrument,
    NoHandler,
    signals,
)
from support.buses import drain, listening, stored


@dataclass(frozen=True)
class Ping:
    n: int = 1


@dataclass(frozen=True)
class Pong(Ping):
    pass


@dataclass(frozen=True)
class Other:
    pass


@dataclass(frozen=True)
class Tenant:
    name: str


def test_an_unrouted_message_runs_inline_and_opens_no_store(bus, dispatch, tmp_path):
    @bus.handler
    def double(message: Ping):
        return message.n * 2

    with listening(bus) as heard:
        assert dispatch(bus, Ping(21)).result == 42
    assert heard.names == ["dispatched", "handler_starting", "handler_success", "inline_finished"]
    assert list(tmp_path.iterdir()) == []


def test_handlers_of_the_class_its_bases_and_unions_run_in_order(bus, dispatch):
    @bus.handler(name="union")
    async def union(message: Other | Pong):
        await asyncio.sleep(0)
        return 1

    class Service:
        def base(self, message: Ping):
            return 2

    bus.handler(Service().base, name="base")

    @bus.handler(name="unrelated")
    def unrelated(message: Other):
        return 3

    envelope = dispatch(bus, Pong())
    assert list(envelope.results.items()) == [("union", 1), ("base", 2)]
    with pytest.raises(BuslensError, match="several handlers"):
        envelope.result  # noqa: B018


def test_one_failure_reaches_the_caller_as_it_is_and_stops_no_other_handler(bus, dispatch):
    error, ran = KeyError("gone"), []

    @bus.handler
    def fails(message: Ping):
        raise error

    @bus.handler
    def works(message: Ping):
        ran.append(message)

    with pytest.raises(KeyError) as raised:
        dispatch(bus, Ping())
    assert raised.value is error
    assert ran == [Ping()]


def test_several_failures_are_a_group(bus, dispatch):
    def fail(error, message: Ping):
        raise error

    bus.handler(functools.partial(fail, KeyError()), name="one")
    bus.handler(functools.partial(fail, OSError()), name="two")
    with pytest.raises(ExceptionGroup) as raised:
        dispatch(bus, Ping())
    assert [type(each) for each in raised.value.exceptions] == [KeyError, OSError]


def test_an_interrupt_stops_the_remaining_handlers(bus):
    ran = []

    @bus.handler
    def interrupted(message: Ping):
        raise KeyboardInterrupt

    @bus.handler
    def later(message: Ping):
        ran.append(message)

    with pytest.raises(KeyboardInterrupt):
        bus.dispatch(Ping())
    assert ran == []


def test_no_handler_is_an_error_unless_the_type_allows_it(bus, dispatch):
    with pytest.raises(NoHandler, match=r"No handler takes .*Ping"):
        dispatch(bus, Ping())
    bus.message(Ping, allow_no_handler=True)
    assert dispatch(bus, Ping()).results == {}


def test_an_async_handler_behind_a_plain_decorator_still_runs(bus, dispatch):
    async def handle(message: Ping):
        return "ran"

    bus.handler(functools.wraps(handle)(lambda message: handle(message)))
    assert dispatch(bus, Ping()).result == "ran"


def test_sync_dispatch_of_an_async_handler_inside_a_loop_says_what_to_use(bus):
    @bus.handler
    async def handle(message: Ping):
        pass

    async def request():
        bus.dispatch(Ping())

    with pytest.raises(ConfigurationError, match="dispatch_async"):
        asyncio.run(request())


def test_async_dispatch_keeps_sync_handlers_and_the_store_off_the_loop(bus):
    threads = []
    bus.route(Other)

    @bus.handler
    def handle(message: Ping):
        threads.append(threading.current_thread())

    async def request():
        await bus.dispatch_async(Ping())
        await bus.dispatch_async(Other())

    with signals.sent.connected_to(lambda *_, event: threads.append(threading.current_thread()), sender=bus):
        asyncio.run(request())
    assert len(threads) == 2
    assert threading.current_thread() not in threads


def test_a_routed_message_is_stored_and_not_run(bus, dispatch):
    bus.route(Ping, queue="media")
    with listening(bus) as heard:
        envelope = dispatch(bus, Pong(3))
    assert [(row.id, row.queue, row.body) for row in stored(bus)] == [(envelope.id, "media", b'{"n":3}')]
    assert heard.names == ["dispatched", "sent"]
    assert envelope.result is None


def test_a_default_queue_takes_unrouted_messages():
    with contextlib.closing(Bus(default_queue="all")) as bus:
        assert bus.dispatch(Ping()).queue == stored(bus)[0].queue == "all"


def test_delays_set_the_due_time(bus):
    bus.route(Ping)
    later = datetime.now(UTC) + timedelta(days=1)
    for options in ({"delay": 60}, {"delay": timedelta(hours=1)}, {"at": later}):
        bus.dispatch(Ping(), **options)
    now = bus.clock()
    assert [row.due - now for row in stored(bus)] == pytest.approx([60, 3600, 86400], abs=20)


@pytest.mark.parametrize(
    ("message", "options", "said"),
    [
        (Ping(), {"delay": -1}, "zero or more"),
        (Ping(), {"delay": "soon"}, "number of seconds"),
        (Ping(), {"at": datetime(2030, 1, 1)}, "time zone"),  # noqa: DTZ001
        (Ping(), {"at": datetime.now(UTC), "delay": 1}, "not both"),
        (Other(), {"delay": 1}, "runs inline, so it cannot be delayed"),
        (Ping, {}, "not the class itself"),
    ],
)
def test_a_dispatch_that_cannot_work_is_refused(bus, message, options, said):
    bus.route(Ping)
    with pytest.raises(ConfigurationError, match=said):
        bus.dispatch(message, **options)
    assert stored(bus) == []


def test_dispatch_many_keeps_order_and_mixes_with_inline_messages(bus):
    bus.route(Ping)

    @bus.handler
    def count(message: Other):
        return len(stored(bus))

    envelopes = bus.dispatch_many(iter([Ping(1), Other(), Ping(2)]))
    assert [row.id for row in stored(bus)] == [envelopes[0].id, envelopes[2].id]
    assert envelopes[1].result == 2
    assert asyncio.run(bus.dispatch_many_async([])) == []


def test_dispatch_many_stores_all_or_none(bus):
    bus.route(Ping)
    with listening(bus) as heard, pytest.raises(EncodingError):
        bus.dispatch_many([Ping(1), Ping("two")])
    assert stored(bus) == []
    assert heard.names == ["dispatched", "dispatched", "discarded", "discarded"]


def test_middleware_wraps_sending_and_handling_and_stamps_travel(dispatch):
    seen = []

    async def outer(envelope, next):
        seen.append(("outer", envelope.sending, envelope.handling))
        return await next(envelope.with_stamps(Tenant("acme")) if envelope.sending else envelope)

    async def inner(envelope, next):
        seen.append(("inner", envelope.stamp(Tenant).name))
        await next(envelope)

    with contextlib.closing(Bus(middleware=[outer, inner])) as bus:
        bus.route(Ping)

        @bus.handler
        def handle(message: Ping | Other, context: Context):
            seen.append(context.envelope.stamps(Tenant))
            return "done"

        dispatch(bus, Ping(), stamps=[Tenant("first")])
        drain(bus)
        assert dispatch(bus, Other()).result == "done"
    assert seen == [
        *[("outer", True, False), ("inner", "acme")],
        *[("outer", False, True), ("inner", "acme"), [Tenant("first"), Tenant("acme")]],
        *[("outer", True, True), ("inner", "acme"), [Tenant("acme")]],
    ]


@pytest.mark.parametrize("message", [Ping(), Other()])
def test_a_middleware_can_drop_a_message(message):
    async def drop(envelope, next):
        return envelope

    with contextlib.closing(Bus(middleware=[drop])) as bus, listening(bus) as heard:
        bus.route(Ping)
        bus.dispatch(message)
        assert stored(bus) == []
    assert heard.names == ["dispatched", "discarded"]


def test_a_middleware_that_needs_a_loop_is_told_so():
    class Suspend:
        def __await__(self):
            yield

    async def waits(envelope, next):
        await Suspend()

    with pytest.raises(ConfigurationError, match="awaited something other than `next`"):
        Bus(middleware=[waits]).dispatch(Ping())


def test_causes_form_a_tree_and_end_with_their_handler(bus):
    bus.route(Other)

    @bus.handler
    def first(message: Ping):
        return bus.dispatch(Ping(2)).result if message.n == 1 else bus.dispatch(Other())

    root = bus.dispatch(Ping(1))
    grandchild = root.result
    assert grandchild.flow_id == root.id != grandchild.parent_id
    assert grandchild.headers.origin.startswith(__file__)
    assert grandchild.headers.origin.endswith(" in first")
    assert bus.dispatch(Other()).parent_id is None


def test_a_receiver_that_raises_changes_nothing(bus, caplog):
    @bus.handler
    def handle(message: Ping):
        return "fine"

    def broken(sender, event):
        raise RuntimeError("receiver")

    with signals.handler_success.connected_to(broken, sender=bus), listening(bus) as heard:
        assert bus.dispatch(Ping()).result == "fine"
    assert "handler_success" in heard.names
    assert "A receiver of handler_success failed" in caplog.text


def test_instruments_wrap_steps_and_can_change_no_outcome(caplog):
    seen = []

    class Broken(Instrument):
        def stamps(self, envelope):
            raise RuntimeError("stamping")

        def wrap(self, step):
            raise RuntimeError("wrapping")

    class Swallows(Instrument):
        def stamps(self, envelope):
            return [Tenant("traced")]

        @contextlib.contextmanager
        def wrap(self, step):
            try:
                yield
            except KeyError:
                seen.append((step.kind, step.envelope.stamp(Tenant).name))

    bus = Bus(instruments=[Broken(), Swallows()])

    @bus.handler
    def handle(message: Ping):
        raise KeyError

    with pytest.raises(KeyError):
        bus.dispatch(Ping())
    assert seen == [("handler", "traced"), ("attempt", "traced")]
    assert caplog.text.count("The instrument Broken failed") == 3


def test_an_option_that_belongs_to_a_route_is_refused_by_name(bus, dispatch):
    with pytest.raises(ConfigurationError, match=r"no option queue=\. Use delay, .* bus\.route"):
        dispatch(bus, object(), queue="mail")


@pytest.mark.parametrize("mistake", [lambda: None, {"order": 1}, [], "send_mail"])
def test_what_is_no_message_is_not_answered_with_advice_to_handle_it(bus, mistake):
    with pytest.raises(NoHandler, match=f"class of your own.* this {type(mistake).__name__} is not"):
        bus.dispatch(mistake)
