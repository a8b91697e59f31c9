"""One connection and channel to RabbitMQ, driven by its caller's thread.

pika's blocking adapters can wait for ever on a publish, so this steps its asynchronous one.
"""

import ssl
from bisect import bisect
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from time import monotonic
from typing import Any, NamedTuple

import pika

from ..errors import BrokerError, ConfigurationError
from ..messages.envelope import Envelope
from ..quantities import format_size
from ..servers.address import Address
from ..servers.pool import CONNECT_TIMEOUT, REPLY_TIMEOUT, patience_for
from .amqp_connection import BulkConnection
from .amqp_format import Delivery, properties_of

# Two batches, so that the broker sends one while the other is stored.
PREFETCH = 1000
_HEARTBEAT = 10
_NOT_FOUND = 404
_PUBLISHED_AT_ONCE = 100
_BYTES_RECEIVED_AT_ONCE = 16 * 1024 * 1024
_GOODBYE = 0.05


class Target(NamedTuple):
    queue: str
    exchange: str
    routing_key: str


class Backlog(NamedTuple):
    messages: int
    consumers: int


def connection_parameters(address: Address, *, heartbeats: bool) -> Any:
    heartbeat = address.options.get("heartbeat", str(_HEARTBEAT))
    if "," in address.hosts or not heartbeat.isdecimal() or not 0 < int(heartbeat) < 2**16:
        raise ConfigurationError("An AMQP URL names one host, and its heartbeat is whole seconds above zero.")
    parameters = pika.URLParameters(f"{address.scheme}://{address.hosts}")
    parameters.virtual_host = address.path or "/"
    parameters.credentials = pika.PlainCredentials(address.user or "guest", address.password or "guest")
    parameters.heartbeat = int(heartbeat) if heartbeats else 0
    parameters.socket_timeout = parameters.stack_timeout = CONNECT_TIMEOUT
    parameters.tcp_options = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
    if address.scheme == "amqps":
        try:
            context = ssl.create_default_context(cafile=address.options.get("cacertfile"))
            if certificate := address.options.get("certfile"):
                context.load_cert_chain(certificate, address.options.get("keyfile"))
        except OSError as error:
            raise ConfigurationError(f"A certificate file in the AMQP URL cannot be used: {error}") from None
        parameters.ssl_options = pika.SSLOptions(context, parameters.host)
    return parameters


class AmqpLink:
    def __init__(self, parameters: Any, target: Target, location: str) -> None:
        self._target = target
        self._location = location
        self._trouble: BaseException | str | None = None
        self._blocked_because = ""
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._consumer: str | None = None
        self._connection = BulkConnection(
            parameters, on_open_error_callback=self._note_trouble, on_close_callback=self._note_trouble
        )
        self._connection.add_on_connection_blocked_callback(self._note_block)
        self._connection.add_on_connection_unblocked_callback(self._note_block)
        self._loop = self._connection.ioloop
        self._loop.activate_poller()
        try:
            self._wait_for(lambda: self._connection.is_open)
            self._open_channel()
        except BaseException:
            self.close()
            raise

    @property
    def is_blocked(self) -> bool:
        """The broker is short of memory or disk, and reads nothing more from this connection."""
        return bool(self._blocked_because) and self._connection.is_open

    def declare_queue(self) -> None:
        """One that exists is used as it is, since declaring it with other arguments would be refused."""
        if self.find_queue() is None:
            self._ask(self._channel.queue_declare, self._target.queue, durable=True)

    def find_queue(self) -> Backlog | None:
        found = self._find(self._channel.queue_declare, self._target.queue)
        return Backlog(found.message_count, found.consumer_count) if found else None

    def has_exchange(self) -> bool:
        return self._find(self._channel.exchange_declare, self._target.exchange) is not None

    def count_waiting(self) -> int:
        return int(self._ask(self._channel.queue_declare, self._target.queue, passive=True).message_count)

    def publish(self, envelopes: Sequence[Envelope]) -> None:
        if self.is_blocked:
            self._catch_up()
            self._trouble = self._trouble or self._blocked_because or None
        self._raise_trouble()
        if not self._published:
            self._ask(self._channel.confirm_delivery, self._note_confirmation)
        _, exchange, routing_key = self._target
        method = pika.spec.Basic.Publish(exchange=exchange, routing_key=routing_key, mandatory=True)
        for start in range(0, len(envelopes), _PUBLISHED_AT_ONCE):
            # The broker works on these while the next are encoded.
            if start:
                self.attend(0)
            messages = [self._encoded(each) for each in envelopes[start : start + _PUBLISHED_AT_ONCE]]
            self._unconfirmed.update(range(self._published + 1, self._published + len(messages) + 1))
            self._published += len(messages)
            self._connection.send_messages(self._channel.channel_number, method, messages)
        size = sum(len(envelope.body or b"") for envelope in envelopes)
        self._wait_for(lambda: not self._unconfirmed, patience_for(size))

    def start_consuming(self) -> None:
        if self._consumer is None:
            self._ask(self._channel.basic_qos, prefetch_count=PREFETCH)
            started = self._ask(self._channel.basic_consume, self._target.queue, lambda *_: None)
            self._consumer = started.consumer_tag

    def stop_consuming(self) -> None:
        if self._consumer is not None:
            self._ask(self._channel.basic_cancel, self._consumer)
            self._consumer = None

    def receive(self, timeout: float) -> list[Delivery]:
        """The first of those that have yet to be acknowledged, as many as a store can take at once."""
        deliveries = self._connection.deliveries
        if self._run_until(lambda: bool(deliveries), timeout):
            self.attend(0)
        sizes = accumulate(len(each.body) for each in deliveries)
        return deliveries[: bisect(list(sizes), _BYTES_RECEIVED_AT_ONCE) or 1]

    def acknowledge(self, received: list[Delivery]) -> None:
        del self._connection.deliveries[: len(received)]
        self._raise_trouble()
        self._channel.basic_ack(received[-1].tag, multiple=True)
        self.attend(0)

    def attend(self, seconds: float) -> None:
        """Read, write and keep the heartbeats going."""
        self._run_until(lambda: False, seconds)

    def is_usable(self) -> bool:
        self._catch_up()
        return self._trouble is None or self.is_blocked

    def close(self) -> None:
        connection = self._connection
        self._trouble = None
        with suppress(BrokerError, pika.exceptions.AMQPError):
            connection.close()
            self._run_until(lambda: connection.is_closed, _GOODBYE, despite_trouble=True)
        if not connection.is_closed:
            connection.abort()
            self._run_until(lambda: connection.is_closed, _GOODBYE, despite_trouble=True)
        self._loop.close()

    def _catch_up(self) -> None:
        # Twice, since a broker's last words and the end of its socket come apart.
        for _ in range(2):
            self._run_until(lambda: False, 0, despite_trouble=True)

    def _open_channel(self) -> None:
        self._channel = channel = self._connection.channel()
        channel.add_on_close_callback(self._note_trouble)
        channel.add_on_return_callback(lambda *_: self._note_trouble(None, self._unroutable()))
        channel.add_on_cancel_callback(lambda _: self._note_trouble(None, "its queue was deleted"))
        self._wait_for(lambda: channel.is_open)

    def _encoded(self, envelope: Envelope) -> tuple[bytes, bytes]:
        """The broker would answer properties that do not fit by dropping the connection, as in an outage."""
        try:
            properties = b"".join(pika.BasicProperties(**properties_of(envelope)).encode())
        except pika.exceptions.ShortStringTooLong:
            raise self._error(f"the type's name {envelope.type} is over 255 bytes", is_refusal=True) from None
        if len(properties) > (most := self._connection.largest_properties):
            cause = f"a message's stamps and headers are over its frame_max of {format_size(most)}"
            raise self._error(cause, is_refusal=True)
        return properties, envelope.body or b""

    def _find(self, declare: Callable[..., object], name: str) -> Any:
        """A broker says that it has no such thing by closing the channel."""
        try:
            return self._ask(declare, name, passive=True)
        except BrokerError:
            if getattr(self._trouble, "reply_code", None) != _NOT_FOUND:
                raise
        self._trouble = None
        self._open_channel()
        return None

    def _ask(self, request: Callable[..., object], *arguments: Any, **options: Any) -> Any:
        answers: list[Any] = []
        self._raise_trouble()
        request(*arguments, **options, callback=answers.append)
        self._wait_for(lambda: bool(answers))
        return answers[0].method

    def _wait_for(self, condition: Callable[[], bool], patience: float = REPLY_TIMEOUT) -> None:
        if not self._run_until(condition, patience):
            self._trouble = self._blocked_because or f"it did not answer within {patience:.0f} s"
            self._raise_trouble()

    def _run_until(
        self, condition: Callable[[], bool], timeout: float, *, despite_trouble: bool = False
    ) -> bool:
        deadline = monotonic() + timeout
        while not condition():
            # A poll lasts until the next timer.
            timer = self._loop.call_later(max(deadline - monotonic(), 0), lambda: None)
            self._loop.poll()
            self._loop.remove_timeout(timer)
            self._loop.process_timeouts()
            if not despite_trouble:
                self._raise_trouble()
            if monotonic() >= deadline:
                return condition()
        return True

    def _raise_trouble(self) -> None:
        if (trouble := self._trouble) is not None:
            # A full queue or a lost connection passes by itself.
            refused = trouble == self._unroutable() or isinstance(
                trouble, pika.exceptions.ChannelClosedByBroker
            )
            raise self._error(_explained(trouble), is_refusal=refused)

    def _error(self, cause: str, *, is_refusal: bool) -> BrokerError:
        error = BrokerError(f"Cannot use RabbitMQ at {self._location}: {cause}.")
        error.is_refusal = is_refusal
        return error

    def _note_trouble(self, source: object, trouble: BaseException | str) -> None:
        self._trouble = self._trouble or trouble

    def _note_block(self, connection: object, frame: Any) -> None:
        reason = getattr(frame.method, "reason", None)
        self._blocked_because = f"it takes no messages while it is {reason}" if reason else ""

    def _note_confirmation(self, frame: Any) -> None:
        tag = frame.method.delivery_tag
        if isinstance(frame.method, pika.spec.Basic.Nack):
            self._note_trouble(None, "it refused a message, as it does when the queue is full")
        self._unconfirmed -= (
            {each for each in self._unconfirmed if each <= tag} if frame.method.multiple else {tag}
        )

    def _unroutable(self) -> str:
        _, exchange, key = self._target
        cause = (
            f"no queue is bound to the exchange {exchange} for {key}"
            if exchange
            else f"there is no queue {key}"
        )
        return f"a message is unroutable, since {cause}"


def _explained(trouble: BaseException | str) -> str:
    """pika wraps the cause of a failed connection several times over."""
    while isinstance(trouble, BaseException):
        if isinstance(trouble, pika.exceptions.ProbableAuthenticationError):
            return "it refused the user name or password"
        if isinstance(
            trouble, pika.exceptions.IncompatibleProtocolError | pika.exceptions.FrameTooLargeError
        ):
            return (
                "what answers there does not speak AMQP 0-9-1. Check the port, and amqp:// against amqps://"
            )
        wrapped = [*getattr(trouble, "exceptions", ()), getattr(trouble, "exception", None), *trouble.args]
        inner = next((each for each in wrapped if isinstance(each, BaseException)), None)
        trouble = inner or getattr(trouble, "reply_text", None) or str(trouble) or type(trouble).__name__
    return trouble.rstrip(".")
