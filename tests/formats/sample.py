"""The application behind the stored samples. `python -m formats.sample FOLDER` writes a new sample."""

import os
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from buslens.bus import Bus, Chain, Context, RateLimit, Retry
from buslens.collector import Collector
from support.buses import drain

MADE_AT = 1_800_000_000.0


@dataclass(frozen=True)
class Order:
    number: int
    customer: str


@dataclass(frozen=True)
class Tenant:
    __module__ = "shop"
    name: str


def application(at, refused=None):
    """Gives the bus, its collector, and what its handler has seen."""
    bus, collector, seen = Bus(clock=lambda: at), Collector(), []
    collector.attach(bus)
    bus.message(Order, name="shop.Order")
    limit = RateLimit("api", 2, per=3600, key=lambda order: order.customer)
    bus.route(Order, queue="orders", retry=Retry(max_retries=0), limits=[limit])

    @bus.handler(name="shop.ship")
    def ship(order: Order, context: Context):
        if order.number == refused:
            raise ConnectionError("The carrier did not answer")
        seen.append((order.number, *(stamp.name for stamp in context.envelope.stamps(Tenant))))

    return bus, collector, seen


def write_sample(folder):
    os.chdir(tempfile.mkdtemp())
    bus, collector, _ = application(MADE_AT, refused=2)
    bus.dispatch(Chain(Order(1, "a"), Order(2, "b"), Order(3, "c")))
    bus.dispatch_many(Order(number, "d") for number in (4, 5, 6))
    bus.dispatch(Order(7, "e"), delay=60, stamps=[Tenant("café")])
    drain(bus)
    collector.close()
    bus.close()
    folder.mkdir(exist_ok=True)
    checkout = str(Path(__file__).parents[2])
    for name in ("bus", "traces"):
        with closing(sqlite3.connect(f".buslens/{name}.db")) as database:
            dump = "\n".join(database.iterdump())
        # Calling lines and frames hold this checkout's path, as text and within blobs.
        dump = re.sub(
            checkout.encode().hex(), b"/app".hex(), dump.replace(checkout, "/app"), flags=re.IGNORECASE
        )
        (folder / f"{name}.sql").write_text(dump + "\n")


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]).resolve())
