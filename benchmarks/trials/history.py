"""A busy shop's history, written by real workers through the real collector. Run it for steady traffic."""

import itertools
import logging
import random
import time
import uuid
from dataclasses import dataclass
from typing import Any

from buslens.bus import Bus, Chain, Retry
from buslens.bus.workers import Worker, WorkerOptions
from buslens.collector import Collector

from .measuring import tenant, verify

DEAD_IN = 20
STEADY_RATE = 500
_BATCH = 5000


@dataclass(frozen=True)
class Order:
    number: int
    tenant: str
    reference: str
    customer: dict[str, Any]
    note: str


KINDS = [
    type(name, (Order,), {"__module__": __name__})
    for name in ("Charge", "Ship", "Invoice", "Notify", "Index", "Refund", "Export")
]
Charge = KINDS[0]
bus, collector = Bus(), Collector()
collector.attach(bus)
for index, kind in enumerate(KINDS):
    bus.route(kind, queue=("billing", "shipping", "mail")[index % 3], retry=Retry(max_retries=0))
logging.getLogger("buslens.messages").disabled = True


@bus.handler
def handle(message: Order) -> None:
    if message.customer["currency"] == "JPY":
        raise (ValueError if message.number % 3 else TimeoutError)(f"Order {message.number} was declined")


def order(number: int, *, may_fail: bool = True) -> Order:
    currency = "JPY" if may_fail and number % DEAD_IN == 0 else random.choice(["EUR", "USD", "GBP"])
    customer = {"id": number % 90_000, "email": f"buyer{number % 90_000}@example.com", "currency": currency}
    note = random.choice(["leave at the door", "gift wrap please", "call on arrival", ""])
    made: Order = KINDS[number % len(KINDS)](number, tenant(number), str(uuid.uuid4()), customer, note)
    return made


def write(count: int) -> None:
    """One in fifty is a step of a chain."""
    for start in range(0, count, _BATCH):
        orders = [order(number) for number in range(start, min(start + _BATCH, count))]
        chained = [each for each in orders if each.number % 50 == 1]
        chains = [Chain(*chained[at : at + 4]) for at in range(0, len(chained), 4)]
        bus.dispatch_many([*(each for each in orders if each.number % 50 != 1), *chains])
        Worker(bus, WorkerOptions(burst=True)).run()
    collector.flush()
    counts = collector.traces.state_counts()
    verify("Traces", (sum(counts.values()), counts["dead"]), (count, -(-count // DEAD_IN)))


if __name__ == "__main__":
    for second in itertools.count():
        began = time.monotonic()
        bus.dispatch_many(order(-second * STEADY_RATE - n, may_fail=False) for n in range(STEADY_RATE))
        Worker(bus, WorkerOptions(burst=True)).run()
        time.sleep(max(0.0, 1 - (time.monotonic() - began)))
