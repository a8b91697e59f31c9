"""Workers that die or stall, and a broker that crashes, goes silent or comes back empty."""

import contextlib
import json

import pytest

from benchmarks.servers import PASSWORD, RabbitMQ, free_port
from buslens.bus import BrokerError, StoreError
from buslens.bus.servers import pool
from buslens.bus.transports import inbox
from support.buses import stored, working
from support.certificates import make_certificate
from support.orders import Order, broker_bus
from support.relay import Relay
from support.servers import on_stores, started
from support.waiting import wait_until
from support.workers import assert_a_late_acknowledgement_changes_nothing, with_app

APP = """
    import ctypes, os, signal, time
    from dataclasses import dataclass
    from buslens.bus import Bus
    from buslens.bus.transports import inbox

    bus = Bus(transports={"partner": os.environ["BROKER"]})

    @dataclass
    class Work:
        n: int
        does: str = "sleep"
        seconds: float = 0

    bus.route(Work, transport="partner")

    @bus.handler
    def work(message: Work):
        with open("started", "a") as lines:
            lines.write(f"{message.n}\\n")
        while message.does == "wait for a file" and not os.path.exists("go"):
            time.sleep(0.01)
        if message.does == "hold the interpreter":
            ctypes.PyDLL(None).sleep(int(message.seconds))
        else:
            time.sleep(message.seconds)

    def store_or_die(*arguments, store=inbox.store_deliveries):
        dies = not os.path.exists("died") and os.environ.get("DIES")
        if dies != "before storing":
            store(*arguments)
        if dies:
            # Until it has run, so that only its receipt can tell that it was here.
            while dies == "after storing" and bus.store.counts():
                time.sleep(0.01)
            open("died", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)

    inbox.store_deliveries = store_or_die
"""


@pytest.fixture
def app(project, partner, monkeypatch):
    monkeypatch.setenv("BROKER", f"{partner.url}&heartbeat=1")
    return with_app(project, APP)


def test_four_workers_run_each_slow_message_once(app):
    app.send("Work(n, seconds=0.2) for n in range(20)")
    assert app.worker("--burst", "--processes", 4).wait() == 0
    assert sorted(map(int, app.lines("started"))) == list(range(20))


def test_heartbeats_go_on_during_a_long_handler(app, bus):
    app.send("[Work(0, seconds=5)]")
    worker = app.worker("--burst", "--lease", 2)
    assert (worker.wait(), app.lines("started"), stored(bus)) == (0, ["0"], [])
    assert "Trying again" not in worker.log.read_text()


def test_a_handler_that_holds_the_interpreter_costs_a_connection_and_no_second_run(app, bus):
    app.send("[Work(0, 'hold the interpreter', 5)]")
    assert app.worker("--burst", "--lease", 2, "--processes", 2).wait() == 0
    assert (app.lines("started"), stored(bus)) == (["0"], [])


# On SQLite, a process that is paused in the middle of a write would hold up the other.
@on_stores("redis")
def test_a_paused_owners_late_acknowledgement_changes_nothing(app, bus):
    assert_a_late_acknowledgement_changes_nothing(app, bus)


def test_a_stop_lets_the_handler_finish_and_loses_nothing(app, bus, partner):
    app.send("[Work(0, 'wait for a file'), *map(Work, range(1, 50))]")
    worker = app.worker()
    wait_until(lambda: app.lines("started"))
    worker.terminate()
    wait_until(lambda: partner.declare().consumer_count == 0)
    (app.folder / "go").touch()
    assert (worker.wait(), app.lines("started")) == (0, ["0"])
    assert len(partner.take_all()) + sum(row.attempts == row.crashes == 0 for row in stored(bus)) == 49


@pytest.mark.parametrize("dies", ["before storing", "after storing"])
def test_a_worker_killed_on_either_side_of_the_hand_over_runs_the_message_once(
    app, partner, monkeypatch, dies
):
    app.send("[Work(0)]")
    monkeypatch.setenv("DIES", dies)
    assert app.worker("--burst").wait() == 0
    assert ((app.folder / "died").exists(), app.lines("started"), partner.take_all()) == (True, ["0"], [])


def test_a_lost_confirmation_is_an_error_and_is_not_published_twice(partner):
    with contextlib.closing(Relay(partner.url)) as relay, broker_bus(relay.url) as bus:
        relay.lose_reply_to(b'{"n":1,')
        with pytest.raises(BrokerError):
            bus.dispatch(Order(1))
        bus.dispatch(Order(2))
    assert len(partner.take_all()) == 2


def test_a_store_that_refuses_messages_uses_up_no_delivery_limit(partner, monkeypatch):
    refusals = []

    def store_when_there_is_room(*arguments, store=inbox.store_deliveries):
        if len(refusals) < 4:
            refusals.append(arguments)
            raise StoreError("The store is full.")
        store(*arguments)

    monkeypatch.setattr(inbox, "store_deliveries", store_when_there_is_room)
    partner.declare(**{"x-queue-type": "quorum", "x-delivery-limit": 1})
    with broker_bus(partner.url) as bus, working(bus):
        bus.dispatch(Order(1))
        wait_until(lambda: bus.ran)


def test_tries_during_a_memory_alarm_do_not_pile_up_as_copies(
    publisher, partner, rabbitmq_server, monkeypatch
):
    publisher.dispatch(Order(0))
    rabbitmq_server.control("set_vm_memory_high_watermark", "0")
    try:
        with monkeypatch.context() as patch:
            patch.setattr(pool, "REPLY_TIMEOUT", 1.0)
            for _ in range(4):
                with pytest.raises(BrokerError, match="takes no messages while it is low on memory"):
                    publisher.dispatch(Order(1))
    finally:
        rabbitmq_server.control("set_vm_memory_high_watermark", "0.4")
    wait_until(lambda: partner.declare().message_count >= 2)
    publisher.dispatch(Order(2))
    assert [json.loads(body)["n"] for _, body in partner.take_all()] == [0, 1, 2]


def test_work_resumes_unaided_over_tls(tmp_path, monkeypatch, caplog):
    """One test, since a broker takes seconds to start."""
    monkeypatch.setattr(inbox, "LONGEST_PAUSE", 1.0)
    monkeypatch.setattr(pool, "REPLY_TIMEOUT", 2.0)
    (certificate, key), port = make_certificate(tmp_path), free_port()
    tls = [
        f"listeners.ssl.1 = 127.0.0.1:{port}",
        f"ssl_options.certfile = {certificate}",
        f"ssl_options.keyfile = {key}",
    ]
    url = f"amqps://test:{PASSWORD}@127.0.0.1:{port}/?heartbeat=1"
    with started(RabbitMQ, *tls) as broker, broker_bus(f"{url}&cacertfile={certificate}") as bus:
        with broker_bus(url) as distrustful, pytest.raises(BrokerError, match="certificate verify failed"):
            distrustful.dispatch(Order(0))

        def assert_works(n):
            bus.dispatch(Order(n))
            wait_until(lambda: n in bus.ran)

        with working(bus):
            assert_works(0)
            broker.freeze()
            try:
                with pytest.raises(BrokerError, match="did not answer"):
                    bus.dispatch(Order(-1))
                wait_until(lambda: "Trying again" in caplog.text)
            finally:
                broker.thaw()
            assert_works(1)
        # Only now, since RabbitMQ can forget a queue that it made just before it was killed.
        bus.dispatch(Order(2))
        broker.restart()
        with working(bus):
            assert_works(3)
            broker.restart()
            assert_works(4)
            broker.restart(empty=True)
            assert_works(5)
    assert [n for n in bus.ran if n != -1] == [0, 1, 2, 3, 4, 5]
    # A busy loop would have logged thousands.
    assert len(caplog.records) < 100


def test_an_unforeseen_error_in_the_inbox_is_logged_without_its_secret(partner, monkeypatch, caplog):
    secret = "marker" + "5ecret"

    def fail_once(*arguments, store=inbox.store_deliveries):
        monkeypatch.setattr(inbox, "store_deliveries", store)
        raise RuntimeError(f"no route to https://shop:{secret}@example.org/")

    monkeypatch.setattr(inbox, "store_deliveries", fail_once)
    with broker_bus(partner.url) as bus, working(bus):
        bus.dispatch(Order(1))
        wait_until(lambda: bus.ran == [1])
    [record] = [each for each in caplog.records if "no route" in each.getMessage()]
    assert secret not in caplog.text + repr(record.exc_info[1])
