"""The handler of a type that this bus only publishes, for its messages that have waited in the store."""

from ..errors import BrokerError, NoHandler
from ..handling.context import Context
from ..handling.retry import RetryAfter
from ..routing.handlers import read_handler

TRY_AGAIN_AFTER = 5.0


def forward(message: object, context: Context) -> None:
    envelope, bus = context.envelope, context.bus
    plan = bus.catalog.plan_of(message)
    # Publishing it again would send it round for ever.
    if envelope.headers.from_broker:
        if plan.allow_no_handler:
            return
        raise NoHandler(plan.no_handler_advice)
    # The test harness has no brokers.
    if broker := bus.brokers.get(str(plan.queue)):
        try:
            broker.publish([envelope.with_headers(chain=None, unique=())])
        except BrokerError as error:
            if error.is_refusal:
                raise
            raise RetryAfter(TRY_AGAIN_AFTER) from error


FORWARDER = read_handler(forward, name="buslens.publish")
