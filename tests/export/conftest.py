import contextlib

import pytest

from buslens.bus import Bus, Retry
from buslens.collector import Collector
from support.depot import ShipOrder
from support.otlp import backend

__all__ = ["backend"]


@pytest.fixture
def recorded():
    """`recorded(**options)` gives a bus and its collector, made once the test has set its variables."""
    with contextlib.ExitStack() as stack:

        def make(*path, **options):
            bus = stack.enter_context(contextlib.closing(Bus()))
            collector = stack.enter_context(contextlib.closing(Collector(*path, **options)))
            collector.attach(bus)
            bus.route(ShipOrder, queue="shipping", retry=Retry(max_retries=0))

            @bus.handler(name="ship")
            def ship(message: ShipOrder):
                if message.details.get("fails"):
                    raise ConnectionError(f"refused {message.details.get('password')}")

            return bus, collector

        yield make
