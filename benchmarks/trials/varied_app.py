"""An application with a queue for each kind of work, and a collector attached."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from buslens.bus import Bus, ConcurrencyLimit, RateLimit, Retry
from buslens.collector import Collector

from .measuring import SERVER

STARTED = Path("started")


@dataclass(frozen=True)
class Work:
    number: int
    tenant: str
    title: str


class Model(BaseModel):
    number: int
    tenant: str
    title: str


Plain, Awaited, Shared, Failing, Limited, Exclusive = (
    type(name, (Work,), {"__module__": __name__})
    for name in ("Plain", "Awaited", "Shared", "Failing", "Limited", "Exclusive")
)

bus, collector = Bus(os.environ.get(SERVER) or None), Collector()
collector.attach(bus)
logging.getLogger("buslens.messages").disabled = True
for kind in (Plain, Awaited, Shared, Model):
    bus.route(kind, queue=kind.__name__)
bus.route(Failing, queue="Failing", retry=Retry(max_retries=0))
bus.route(Limited, queue="Limited", limits=[RateLimit("rate", 10**6, per=60, key=lambda work: work.tenant)])
bus.route(Exclusive, queue="Exclusive", limits=[ConcurrencyLimit("one", 1, key=lambda work: work.tenant)])


def note(message: Work | Model) -> None:
    if message.number < 10:
        STARTED.touch()


@bus.handler
def handle(message: Plain | Shared | Model | Limited | Exclusive) -> None:
    note(message)


@bus.handler
async def handle_async(message: Awaited) -> None:
    note(message)


@bus.handler
def audit(message: Shared) -> None:
    pass


@bus.handler
def notify(message: Shared) -> None:
    pass


@bus.handler
def fail(message: Failing) -> None:
    note(message)
    raise ValueError(f"Order {message.number} was declined")
