"""One connection and channel to RabbitMQ, driven by its caller's thread.

pika's blocking adapters can wait for ever on a publish, so this steps its asynchronous one.
"""

import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

import pika

from ..errors import BrokerError, ConfigurationError
from ..messages.envelope import Envelope
from ..servers.address import Address
from ..servers.pool import CONNECT_TIMEOUT, REPLY_TIMEOUT, patience_for
from .amqp_format import Delivery, properties_of, read_delivery

PREFETCH = 500
_HEARTBEAT = 10
_NOT_FOUND = 404
_PUBLISHED_AT_ONCE = 100
_GOODBYE = 0.05


class Target(NamedTuple):
    queue: str
    exchange: str
    routing_key: str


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
        self._deliveries: list[Delivery] = []
        self._last_tag = 0
        self._connection = pika.SelectConnection(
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

    def declare_queue(self) -> None:
        """One that exists is used as it is, since declaring it with other arguments would be refused."""
        try:
            self.count_waiting()
        except BrokerError:
            if getattr(self._trouble, "reply_code", None) != _NOT_FOUND:
                raise
            self._trouble = None
            self._open_channel()
            self._ask(self._channel.queue_declare, self._target.queue, durable=True)

    def count_waiting(self) -> int:
        return int(self._ask(self._channel.queue_declare, self._target.queue, passive=True).message_count)

    def publish(self, envelopes: Sequence[Envelope]) -> None:
        if not self._published:
            self._ask(self._channel.confirm_delivery, self._note_confirmation)
        _, exchange, routing_key = self._target
        for envelope in envelopes:
            self._published += 1
            self._unconfirmed.add(self._published)
            properties = pika.BasicProperties(**properties_of(envelope))
            self._channel.basic_publish(
                exchange, routing_key, envelope.body or b"", properties, mandatory=True
            )
            if self._published % _PUBLISHED_AT_ONCE == 0:
                self._run_until(lambda: False, 0)
        size = sum(len(envelope.body or b"") for envelope in envelopes)
        self._wait_for(lambda: not self._unconfirmed, patience_for(size))

    def start_consuming(self) -> None:
        if self._consumer is None:
            self._ask(self._channel.basic_qos, prefetch_count=PREFETCH)
            started = self._ask(self._channel.basic_consume, self._target.queue, self._note_delivery)
            self._consumer = started.consumer_tag

    def stop_consuming(self) -> None:
        if self._consumer is not None:
            self._ask(self._channel.basic_cancel, self._consumer)
            self._consumer = None

    def receive(self, timeout: float) -> tuple[list[Delivery], int]:
        """What has been delivered since the last call, and the tag that acknowledges all of it."""
        if self._run_until(lambda: bool(self._deliveries), timeout):
            self._run_until(lambda: False, 0)
        deliveries, self._deliveries = self._deliveries, []
        return deliveries, self._last_tag

    def acknowledge(self, tag: int) -> None:
        self._run_until(lambda: False, 0)
        self._channel.basic_ack(tag, multiple=True)
        self._run_until(lambda: False, 0)

    def is_usable(self) -> bool:
        with suppress(BrokerError):
            # Twice, since a broker's last words and the end of its socket come apart.
            self._run_until(lambda: False, 0)
            self._run_until(lambda: False, 0)
        return self._trouble is None

    def close(self) -> None:
        connection = self._connection
        self._trouble = None
        with suppress(BrokerError, pika.exceptions.AMQPError):
            connection.close()
            self._run_until(lambda: connection.is_closed, _GOODBYE, despite_trouble=True)
        # pika has no public way to leave a broker that does not answer.
        if not connection.is_closed and connection._transport:
            connection._transport.abort()
            self._run_until(lambda: connection.is_closed, _GOODBYE, despite_trouble=True)
        self._loop.close()

    def _open_channel(self) -> None:
        self._channel = channel = self._connection.channel()
        channel.add_on_close_callback(self._note_trouble)
        channel.add_on_return_callback(lambda *_: self._note_trouble(None, self._unroutable()))
        channel.add_on_cancel_callback(lambda _: self._note_trouble(None, "its queue was deleted"))
        self._wait_for(lambda: channel.is_open)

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
        if self._trouble is not None:
            error = BrokerError(f"Cannot use RabbitMQ at {self._location}: {_explained(self._trouble)}.")
            # A full queue or a lost connection passes by itself.
            error.is_refusal = self._trouble == self._unroutable() or isinstance(
                self._trouble, pika.exceptions.ChannelClosedByBroker
            )
            raise error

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

    def _note_delivery(self, channel: object, method: Any, properties: Any, body: bytes) -> None:
        self._deliveries.append(read_delivery(properties, body, method.redelivered))
        self._last_tag = method.delivery_tag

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
        wrapped = [*getattr(trouble, "exceptions", ()), getattr(trouble, "exception", None), *trouble.args]
        inner = next((each for each in wrapped if isinstance(each, BaseException)), None)
        trouble = inner or getattr(trouble, "reply_text", None) or str(trouble) or type(trouble).__name__
    return trouble.rstrip(".")
