"""A bus with a RabbitMQ transport."""

import contextlib
from dataclasses import dataclass

from buslens.bus import Bus, Context, Retry
from support.buses import Clock


@dataclass(frozen=True)
class Order:
    n: int
    note: str = ""


@contextlib.contextmanager
def broker_bus(url, *, handles=True, **route):
    """An order whose note is a number fails that many times."""
    with contextlib.closing(Bus(transports={"partner": url}, clock=Clock())) as bus:
        bus.message(Order, name="shop.Order")
        bus.route(Order, transport="partner", **{"retry": Retry(max_retries=1, delay=0)} | route)
        bus.ran = []

        def handle(message: Order, context: Context):
            bus.ran.append(message.n)
            if message.note.isdigit() and context.attempt <= int(message.note):
                raise ValueError

        if handles:
            bus.handler(handle)
        yield bus
