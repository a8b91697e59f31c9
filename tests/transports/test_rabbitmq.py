import contextlib
import json
import sqlite3
import sys
from dataclasses import dataclass

import psycopg
import pytest

from benchmarks.servers import PASSWORD, free_port
from buslens.bus import BrokerError, Bus, Chain, ConfigurationError, Deduplicate, RateLimit
from buslens.bus.controls import dead_letters, pauses
from buslens.bus.testing import Harness
from buslens.bus.transports import inbox, publishing
from buslens.bus.transports.amqp_link import PREFETCH
from buslens.collector import Collector
from buslens.collector.state import WITH_ANOTHER_PROGRAM
from buslens.operations import Operations
from buslens.operations.doctor import examine_brokers
from support.buses import dead_headers, drain, listening, stored, working
from support.held import Undo
from support.orders import Order, broker_bus
from support.servers import on_every_store
from support.waiting import wait_until


@pytest.fixture
def bus(partner):
    with broker_bus(partner.url) as bus:
        yield bus


@pytest.fixture
def shop():
    with contextlib.closing(sqlite3.connect("shop.db")) as connection:
        yield connection


def numbers(deliveries):
    return [json.loads(body)["n"] for _, body in deliveries]


def test_another_program_consumes_plain_json_with_a_type(publisher, partner):
    envelope = publisher.dispatch(Order(1, "é"))
    # Its worker leaves the queue to the other program.
    drain(publisher)
    # The broker would refuse this if the queue were not durable.
    assert partner.declare().message_count == 1
    [(properties, body)] = partner.take_all()
    assert json.loads(body) == {"n": 1, "note": "é"}
    assert (properties.type, properties.headers["type"]) == ("shop.Order", "shop.Order")
    assert (properties.message_id, properties.content_type) == (envelope.id, "application/json")
    assert (properties.delivery_mode, stored(publisher)) == (2, [])


def test_another_program_publishes_plain_json_with_a_type(bus, partner):
    partner.declare(**{"x-queue-type": "quorum"})
    partner.publish(b'{"n": 1}', headers={"type": "shop.Order"})
    for _ in range(2):
        partner.publish(b'{"n": 2}', type="shop.Order", message_id="used twice on purpose")
    with contextlib.closing(Collector()) as collector:
        collector.attach(bus)
        drain(bus)
        collector.flush()
        assert [each.state for each in collector.traces.messages("payload.n:2").items] == ["succeeded"] * 2
    assert (bus.ran, partner.take_all()) == ([1, 2, 2], [])


def test_what_cannot_be_read_becomes_a_dead_letter_with_its_bytes(bus, partner):
    partner.declare()
    partner.publish(b"\xff not json", type="shop.Order", headers={"buslens": 5})
    partner.publish(b'{"n": 1}')
    partner.publish(b"", type="shop.Unheard", message_id="\0")
    partner.publish(b'{"n": 2}', type="shop.Order")
    drain(bus)
    bus.clock.ahead = 3600
    drain(bus)
    assert bus.ran == [2]
    assert sorted(row.body for row in stored(bus, "dead")) == [b"", b'{"n": 1}', b"\xff not json"]


@on_every_store
def test_retries_delays_chains_and_dead_letters_wait_in_the_store(bus, partner):
    with listening(bus) as heard:
        sent = bus.dispatch_many([Order(1), Order(2, "1"), Order(3, "2")])
        assert (partner.declare().message_count, stored(bus)) == (3, [])
        bus.dispatch(Order(4), delay=60)
        drain(bus)
    assert sorted(bus.ran) == [1, 2, 2, 3, 3]
    assert [event.envelope.id for event in heard.events("message_handled")] == [sent[0].id, sent[1].id]
    dead_letters.retry(bus, sent[2].id, actor="test")
    bus.clock.ahead = 60
    bus.dispatch(Chain(Order(5), Order(6)))
    drain(bus)
    assert (bus.ran[5:], stored(bus), partner.take_all()) == ([3, 4, 5, 6], [], [])


def test_a_limit_holds_for_messages_of_either_sender(partner):
    with broker_bus(partner.url, limits=[RateLimit("api", 2, per=3600)]) as bus:
        bus.dispatch_many([Order(1), Order(2)])
        partner.publish(b'{"n": 3}', type="shop.Order")
        drain(bus)
        assert (bus.ran, len(stored(bus))) == ([1, 2], 1)


@pytest.mark.parametrize("limit", [RateLimit("api", 1, per=3600), Deduplicate("once", key=lambda order: 0)])
def test_a_limit_holds_for_what_is_only_published(partner, limit):
    with broker_bus(partner.url, handles=False, limits=[limit]) as bus:
        bus.dispatch_many([Order(1), Order(2)])
        drain(bus)
    assert numbers(partner.take_all()) == [1]


def test_a_worker_publishes_what_has_waited_for_another_program(publisher, partner):
    partner.declare()
    publisher.dispatch(Order(3), delay=60)
    publisher.dispatch(Chain(Order(1), Order(2)))
    drain(publisher)
    assert numbers(partner.take_all()) == [1, 2]
    publisher.clock.ahead = 60
    drain(publisher)
    assert (numbers(partner.take_all()), stored(publisher)) == ([3], [])


def test_a_consumed_type_with_no_handler_is_not_sent_round_again(bus, partner):
    @dataclass
    class Invoice: ...

    bus.route(Invoice, transport="partner")
    bus.dispatch(Invoice())
    for bus.clock.ahead in (0, 10, 20, 30):
        drain(bus)
    assert "No handler takes" in dead_headers(bus).history[-1].failures[0].message


def test_a_transaction_publishes_once_it_has_committed(publisher, partner, shop):
    partner.declare()
    with contextlib.suppress(Undo), publisher.transaction(shop):
        publisher.dispatch(Order(0))
        raise Undo
    with publisher.transaction(shop):
        publisher.dispatch_many([Order(1), Order(2)])
        assert partner.take_all() == []
    assert (numbers(partner.take_all()), stored(publisher)) == ([1, 2], [])
    drain(publisher)
    assert partner.take_all() == []


def test_so_does_one_on_the_stores_own_database(partner, postgres_url, monkeypatch):
    monkeypatch.setenv("BUSLENS_BUS", postgres_url)
    with broker_bus(partner.url) as bus, psycopg.connect(postgres_url) as shop, bus.transaction(shop):
        bus.dispatch(Order(1))
    assert numbers(partner.take_all()) == [1]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("moment", ["before publishing", "after publishing", "after the arrival"])
def test_a_sender_that_dies_after_its_commit_has_its_message_run_once(bus, shop, monkeypatch, moment):
    def publish_and_die(*arguments, publish=publishing.publish):
        if moment != "before publishing":
            publish(*arguments)
        if moment != "after the arrival":
            raise Killed
        # The sender lives, but is slow: it deletes its spare when the arrival has already taken that row.
        pauses.pause(bus.store, "type", "shop.Order", actor="test")
        drain(bus)
        pauses.resume(bus.store, "type", "shop.Order")

    with monkeypatch.context() as patch, contextlib.suppress(Killed), bus.transaction(shop):
        patch.setattr(publishing, "publish", publish_and_die)
        bus.dispatch(Order(1))
    drain(bus)
    bus.clock.ahead = publishing.SPARE_DUE_AFTER
    drain(bus)
    assert (bus.ran, stored(bus)) == ([1], [])


def test_a_second_copy_of_a_message_that_has_run_changes_nothing(bus, partner):
    bus.dispatch(Order(1))
    [(properties, body)] = partner.take_all()
    for copies in (2, 1):
        for _ in range(copies):
            partner.publish(body, **vars(properties))
        drain(bus)
    assert bus.ran == [1]


def test_a_backlog_stays_with_the_broker_while_workers_are_behind_or_paused(bus, partner, monkeypatch):
    bus.dispatch_many(map(Order, range(4000)))
    pauses.pause(bus.store, "queue", "partner", actor="test")
    drain(bus)
    assert partner.declare().message_count == 4000
    pauses.resume(bus.store, "queue", "partner")
    drain(bus, max_messages=5)
    assert len(stored(bus)) < inbox.AHEAD + 2 * PREFETCH
    drain(bus)
    assert bus.ran == list(range(4000))


def test_an_unroutable_message_is_an_error(bus, partner, rabbitmq_server):
    bus.dispatch(Order(1))
    partner.channel.queue_delete(partner.queue)
    with listening(bus) as heard, pytest.raises(BrokerError, match="unroutable, since there is no queue"):
        bus.dispatch(Order(2))
    assert heard.names == ["dispatched", "discarded"]
    bus.dispatch(Order(3))
    with broker_bus(f"{rabbitmq_server.url}?exchange=amq.topic&routing_key={partner.queue}.new") as topical:
        with pytest.raises(BrokerError, match=r"no queue is bound to the exchange amq\.topic"):
            topical.dispatch(Order(4))
        partner.channel.queue_bind(partner.queue, "amq.topic", f"{partner.queue}.*")
        topical.dispatch(Order(5))
    assert numbers(partner.take_all()) == [3, 5]


def test_a_message_that_the_broker_refuses_is_an_error_and_the_next_one_works(bus, partner):
    partner.declare(**{"x-max-length": 1, "x-overflow": "reject-publish"})
    with pytest.raises(BrokerError, match="larger than configured max size"):
        bus.dispatch(Order(1, "x" * 2_000_000))
    bus.dispatch(Order(2))
    with pytest.raises(BrokerError, match="queue is full"):
        bus.dispatch(Order(3))
    assert numbers(partner.take_all()) == [2]


def test_a_worker_keeps_what_it_cannot_publish(partner):
    with broker_bus(f"amqp://127.0.0.1:{free_port()}", handles=False) as unreachable:
        unreachable.dispatch(Order(1, "x" * 2_000_000), delay=0.001)
        unreachable.clock.ahead = 1
        drain(unreachable)
        assert [(row.state, row.failures, row.deferrals) for row in stored(unreachable)] == [("ready", 0, 1)]
    with broker_bus(partner.url, handles=False) as refused:
        refused.clock.ahead = 60
        drain(refused)
        assert "max size" in dead_headers(refused).history[-1].failures[0].message


def test_a_deleted_queue_is_declared_and_consumed_again(bus, partner):
    with working(bus):
        wait_until(lambda: partner.declare().consumer_count)
        partner.channel.queue_delete(partner.queue)
        bus.dispatch(Order(1))
        wait_until(lambda: bus.ran)


def test_the_dashboard_knows_that_a_message_is_with_the_broker(bus):
    with contextlib.closing(Collector()) as collector:
        collector.attach(bus)
        envelope = bus.dispatch(Order(1))
        collector.flush()
        summary = Operations(bus, collector).message(envelope.id).summary
    assert (summary.state, summary.reason) == ("queued", "it was handed to RabbitMQ")


def test_what_another_program_consumes_is_not_shown_as_queued_for_ever(publisher, partner):
    with contextlib.closing(Collector()) as collector:
        collector.attach(publisher)
        envelope = publisher.dispatch(Order(1))
        collector.flush()
        operations = Operations(publisher, collector)
        summary = operations.message(envelope.id).summary
        assert (summary.state, summary.reason) == ("unknown", WITH_ANOTHER_PROGRAM)
        assert list(collector.traces.ids("state:unknown")) == [envelope.id]
        # Once a bus with a handler has used this store, the queue's messages are expected back.
        with broker_bus(partner.url) as consumer, broker_bus(partner.url, handles=False) as later:
            consumer.dispatch(Order(2))
            collector.attach(later)
            expected = later.dispatch(Order(3))
            collector.flush()
        assert list(collector.traces.ids("state:queued")) == [expected.id]
        assert operations.message(expected.id).summary.state == "queued"


def test_each_queue_runs_its_copy_of_a_message_though_they_share_a_store(bus, partner, rabbitmq_server):
    other = f"{partner.queue}_other"
    with contextlib.closing(Bus(transports={"other": f"{rabbitmq_server.url}?queue={other}"})) as second:
        second.message(Order, name="shop.Order")
        second.route(Order, transport="other")

        @second.handler
        def handle(order: Order):
            bus.ran.append(-order.n)

        for queue in (partner.queue, other):
            partner.channel.queue_declare(queue, durable=True)
            partner.channel.queue_bind(queue, "amq.direct", partner.queue)
        with broker_bus(f"{partner.url}&exchange=amq.direct") as sender:
            sender.dispatch(Order(1))
        drain(bus)
        drain(second)
    assert bus.ran == [1, -1]


def test_the_doctor_examines_each_broker_and_declares_nothing(publisher, partner):
    def found(url, with_backlogs=True):
        with broker_bus(url) as bus:
            return [(each.id, each.severity) for each in examine_brokers(bus, with_backlogs=with_backlogs)]

    assert found(partner.url) == []
    with contextlib.closing(publisher.brokers["partner"].connect()) as link:
        assert link.find_queue() is None
    publisher.dispatch(Order(1))
    assert (found(partner.url), found(partner.url, False)) == ([("no-consumer:partner", "warning")], [])
    assert found(f"{partner.url}&exchange=absent", False) == [("no-exchange:partner", "fault")]


def test_the_doctor_fails_for_a_broker_that_is_away(project):
    transports = {"partner": f"amqp://test:hunter2@127.0.0.1:{free_port()}"}
    project.write(f"from buslens.bus import Bus; bus = Bus(transports={transports})")
    done = project.buslens("doctor", "app:bus", "--code-only")
    assert (done.returncode, "Cannot use RabbitMQ" in done.stdout, "hunter2" in done.stdout) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize("handles", [True, False])
def test_the_harness_needs_no_broker(handles):
    with broker_bus(f"amqp://127.0.0.1:{free_port()}", handles=handles) as bus, Harness(bus) as harness:
        bus.dispatch(Order(1))
        assert harness.queued() == [Order(1)]
        harness.drain()
        assert (bus.ran, harness.queued()) == ([1] * handles, [])


def test_a_wrong_password_vhost_or_port_is_named_without_the_password(rabbitmq_server):
    for url, cause in [
        (rabbitmq_server.url.replace(PASSWORD, "hunter2 not"), "refused the user name or password"),
        (f"{rabbitmq_server.url}elsewhere", "vhost elsewhere not found"),
        (f"amqp://test:hunter2@127.0.0.1:{free_port()}", "Connection refused"),
    ]:
        with broker_bus(url) as bus:
            for use in (lambda: bus.dispatch(Order(1)), lambda: drain(bus)):
                with pytest.raises(BrokerError, match=cause) as caught:
                    use()
                assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("amqp://ada:hunter2@broker/?queu=a", "no option queu"),
        ("amqp://ada:hunter2@broker/?queue=", "1 to 255 bytes"),
        ("amqp://ada:hunter2@broker/?heartbeat=0", "above zero"),
        ("amqps://ada:hunter2@broker/?cacertfile=absent.pem", "certificate file"),
        ("amqp://ada:hunter2/", "malformed"),
        ("//ada:hunter2@broker", "not a transport"),
    ],
)
def test_a_wrong_url_gets_its_cure(url, advice):
    with pytest.raises(ConfigurationError, match=advice) as caught:
        Bus(transports={"partner": url})
    assert "hunter2" not in str(caught.value)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pika", None)
    for name in ("amqp", "amqp_link"):
        monkeypatch.delitem(sys.modules, f"buslens.bus.transports.{name}", raising=False)
    with pytest.raises(ConfigurationError, match=r"pip install 'buslens\[amqp\]'"):
        Bus(transports={"partner": "amqp://broker"})
