"""Messages at the edges of what AMQP's frames, and pika, can hold."""

import contextlib
import socket
import threading
from dataclasses import dataclass

import pika
import pytest

from buslens.bus import BrokerError
from buslens.bus.transports import amqp_link
from buslens.bus.transports.amqp_connection import BulkConnection
from support.buses import dead_headers, drain, stored
from support.orders import Order, broker_bus

FRAME_ROOM = 131072 - 8


@dataclass(frozen=True)
class Note:
    text: str


@pytest.fixture
def bus(partner):
    with broker_bus(partner.url) as bus:
        yield bus


def test_bodies_of_any_number_of_frames_pass_both_ways(publisher, partner):
    sizes = (FRAME_ROOM - 1, FRAME_ROOM, FRAME_ROOM + 1, 3 * FRAME_ROOM)
    sent = publisher.dispatch_many(Order(1, "x" * (size - len('{"n":1,"note":""}'))) for size in sizes)
    assert [body for _, body in partner.take_all()] == [envelope.body for envelope in sent]
    bodies = [b"", *(b"\xce" * size for size in sizes)]
    for body in bodies:
        partner.publish(body)
    with contextlib.closing(publisher.brokers["partner"].connect_consumer()) as link:
        link.start_consuming()
        while len(received := link.receive(1)) < len(bodies):
            link.attend(0.01)
    assert [each.body for each in received] == bodies


def test_frames_may_arrive_a_byte_at_a_time(bus, monkeypatch):
    def trickle(connection, data, read=BulkConnection._on_data_available):
        for index in range(len(data)):
            read(connection, data[index : index + 1])

    monkeypatch.setattr(BulkConnection, "_on_data_available", trickle)
    bus.dispatch_many(map(Order, range(3)))
    drain(bus)
    assert bus.ran == [0, 1, 2]


def test_a_store_gets_large_deliveries_a_few_at_a_time(bus, monkeypatch):
    monkeypatch.setattr(amqp_link, "_BYTES_RECEIVED_AT_ONCE", 2500)
    bus.dispatch_many(Order(n, "x" * size) for n, size in enumerate([1000, 1000, 3000, 1000]))
    batches = []
    with contextlib.closing(bus.brokers["partner"].connect_consumer()) as link:
        link.start_consuming()
        while link.count_waiting():
            pass
        link.stop_consuming()
        while batch := link.receive(0):
            batches.append(len(batch))
            link.acknowledge(batch)
    assert batches == [2, 1, 1]


def test_a_body_over_pikas_limit_does_not_stop_the_queue(bus, monkeypatch):
    monkeypatch.setattr(bus.brokers["partner"]._consuming, "max_inbound_message_body_size", 1000)
    bus.dispatch_many([Order(1, "x" * 2000), Order(2)])
    drain(bus, max_runtime=10)
    assert bus.ran == [1, 2]


def test_headers_that_pika_cannot_read_make_a_dead_letter(bus, partner, monkeypatch):
    nested = {}
    for _ in range(pika.data._MAX_FIELD_NESTING_DEPTH + 5):
        nested = {"inner": nested}
    partner.declare()
    with monkeypatch.context() as patch:
        patch.setattr(pika.data, "_MAX_FIELD_NESTING_DEPTH", 1000)
        partner.publish(b'{"n": 1}', type="shop.Order", headers=nested)
    for bus.clock.ahead in (0, 3600):
        drain(bus)
    assert [row.body for row in stored(bus, "dead")] == [b'{"n": 1}']


def test_stamps_that_fit_no_frame_are_refused_and_not_taken_for_an_outage(publisher, partner):
    with pytest.raises(BrokerError, match="stamps and headers are over its frame_max"):
        publisher.dispatch(Order(1), stamps=[Note("x" * FRAME_ROOM)])
    publisher.dispatch(Order(2), stamps=[Note("x" * (FRAME_ROOM - 1000))])
    publisher.dispatch(Order(3), stamps=[Note("x" * FRAME_ROOM)], delay=1)
    publisher.clock.ahead = 2
    drain(publisher)
    assert "frame_max" in dead_headers(publisher).history[-1].failures[0].message
    assert len(partner.take_all()) == 1


def test_a_name_that_is_too_long_for_amqp_is_refused(publisher):
    publisher.message(Note, name="é" * 200)
    publisher.route(Note, transport="partner")
    with pytest.raises(BrokerError, match="over 255 bytes"):
        publisher.dispatch(Note(""))


def test_a_server_that_is_no_broker_is_named_at_once():
    def answer():
        with server.accept()[0] as client:
            client.recv(100)
            client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            client.recv(100)

    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=answer)).start()
        url = f"amqp://127.0.0.1:{server.getsockname()[1]}"
        with broker_bus(url) as bus, pytest.raises(BrokerError, match="does not speak AMQP"):
            bus.dispatch(Order(1))
        thread.join()
