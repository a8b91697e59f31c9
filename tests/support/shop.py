"""A small application on a real bus and collector, whose payments fail until they are mended."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest

from buslens.bus import Bus, Retry, RetryAfter, Secret
from buslens.bus.workers import Worker, WorkerOptions
from buslens.collector import Collector
from buslens.operations import Operations

MARKER = "zq7-marker-secret-41"


@dataclass
class Charge:
    order: int
    note: str = ""
    password: str = MARKER + "-named"
    voucher: Annotated[str, Secret] = MARKER + "-marked"


@dataclass
class Ship:
    order: int
    busy: bool = False


@dataclass
class Checkout:
    order: int


class Shop:
    def __init__(self, *, traced=True):
        self.skew = 0.0
        self.broken = True
        self.charged = []
        self.while_shipping = None
        self.bus = Bus(clock=lambda: time.time() + self.skew)
        self.collector = Collector()
        if traced:
            self.collector.attach(self.bus)
        self.operations = Operations(self.bus, self.collector)
        self.bus.route(Charge, queue="payments", retry=Retry(max_retries=0))
        self.bus.route(Ship, queue="shipping", retry=Retry(max_retries=3, delay=600, jitter=0))

        @self.bus.handler
        def charge(message: Charge):
            self.charged.append(message.order)
            if self.broken:
                raise ValueError(f"declined {message.note} for {message.password} with {message.voucher}")

        @self.bus.handler
        def ship(message: Ship):
            if self.while_shipping:
                self.while_shipping()
            if message.busy:
                raise RetryAfter(1200)
            if self.broken:
                raise ConnectionError("the carrier is down")

        @self.bus.handler
        def checkout(message: Checkout):
            if message.order < 0:
                raise LookupError("no such order")
            self.bus.dispatch(Ship(message.order))

    def dispatch(self, message, **options):
        message_id = self.bus.dispatch(message, **options).id
        self.collector.flush()
        return message_id

    def work(self):
        Worker(self.bus, WorkerOptions(burst=True)).run()
        self.collector.flush()

    def dead(self, count=1, note=""):
        """The ids of that many new dead letters, oldest first."""
        envelopes = self.bus.dispatch_many([Charge(order, note) for order in range(count)])
        self.work()
        return [envelope.id for envelope in envelopes]

    def state(self, message_id):
        return self.operations.message(message_id).summary.state

    def delete(self, name):
        self.close()
        for path in Path(".buslens").glob(f"{name}.db*"):
            path.unlink()

    def damage(self, name):
        self.delete(name)
        shutil.copy(__file__, f".buslens/{name}.db")

    def close(self):
        self.collector.close()
        self.bus.close()


@pytest.fixture
def shop():
    shop = Shop()
    yield shop
    shop.close()


@pytest.fixture
def untraced_shop():
    """Its collector hears nothing until an operator acts."""
    shop = Shop(traced=False)
    yield shop
    shop.close()
