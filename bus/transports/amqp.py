"""The RabbitMQ transport: where it leads, and publishing there."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from ..errors import BrokerError, ConfigurationError
from ..messages.envelope import Envelope
from ..servers.address import Address
from ..servers.pool import Pool
from .amqp_link import AmqpLink, Target, connection_parameters

EXAMPLE = "amqp://user:password@host:5672/vhost?queue=orders"
_OPTIONS = ("queue", "exchange", "routing_key", "heartbeat")
_TLS_OPTIONS = ("cacertfile", "certfile", "keyfile")
_LONGEST_NAME = 255


class AmqpTransport:
    def __init__(self, name: str, url: str) -> None:
        """`name` is also that of the store's queue on which its messages wait."""
        address = Address.read(url, EXAMPLE)
        address.check_options(_OPTIONS + (_TLS_OPTIONS if address.scheme == "amqps" else ()))
        queue = address.options.get("queue", name)
        exchange = address.options.get("exchange", "")
        self.name = name
        self.comes_back: bool | None = None
        """Whether a bus on this store consumes its queue. Asked once, after the first publish."""
        self.target = Target(queue, exchange, address.options.get("routing_key", queue))
        if not queue or any(len(each.encode()) > _LONGEST_NAME for each in self.target):
            raise ConfigurationError(
                f"RabbitMQ's names have 1 to {_LONGEST_NAME} bytes. Write it like {EXAMPLE}."
            )
        self.location = replace(address, options={"queue": queue} | dict(address.options)).shown(
            "exchange" if exchange else "queue"
        )
        self._consuming = connection_parameters(address, heartbeats=True)
        # Nothing attends to an idle publisher's connection, so the broker must not expect heartbeats on it.
        self._publishing = connection_parameters(address, heartbeats=False)
        self._publishers = Pool(self._connect_publisher, self.location)
        # It logs a traceback for each failure, and each is already raised or logged here in one line.
        if logging.getLogger("pika").level == logging.NOTSET:
            logging.getLogger("pika").setLevel(logging.CRITICAL)

    def publish(self, envelopes: Sequence[Envelope]) -> None:
        """Return once the broker has confirmed them all. Blocks."""

        def publish_on(link: AmqpLink) -> BrokerError | None:
            try:
                link.publish(envelopes)
            except BrokerError as error:
                # A blocked link is kept, and refuses at once. On each new one, a copy would be left
                # in the socket, for the broker to take when it has room again.
                if not link.is_blocked:
                    raise
                return error
            return None

        if error := self._publishers.use(publish_on):
            raise error

    def connect(self) -> AmqpLink:
        """It declares nothing."""
        return AmqpLink(self._publishing, self.target, self.location)

    def connect_consumer(self) -> AmqpLink:
        link = AmqpLink(self._consuming, self.target, self.location)
        return self._with_queue(link)

    def close(self) -> None:
        self._publishers.close()

    def _connect_publisher(self) -> AmqpLink:
        link = self.connect()
        # An exchange and its bindings belong to whoever made them.
        return link if self.target.exchange else self._with_queue(link)

    def _with_queue(self, link: AmqpLink) -> AmqpLink:
        try:
            link.declare_queue()
        except BrokerError:
            link.close()
            raise
        return link
