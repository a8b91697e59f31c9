import contextlib
import warnings

import pika
import pytest

from support.servers import unique_name


class Partner:
    """Another program, with nothing but pika."""

    def __init__(self, server):
        self.queue = unique_name()
        self.url = f"{server.url}?queue={self.queue}"
        # Its threaded successor leaves sockets open when it is closed.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.connection = pika.BlockingConnection(pika.URLParameters(server.url))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def declare(self, **arguments):
        return self.channel.queue_declare(self.queue, durable=True, arguments=arguments).method

    def publish(self, body, **properties):
        self.channel.basic_publish("", self.queue, body, pika.BasicProperties(**properties))

    def take_all(self):
        deliveries = iter(lambda: self.channel.basic_get(self.queue, auto_ack=True), (None, None, None))
        return [(properties, body) for _, properties, body in deliveries]


@pytest.fixture
def partner(rabbitmq_server):
    partner = Partner(rabbitmq_server)
    with contextlib.closing(partner.connection):
        yield partner
