import time
from dataclasses import dataclass

import pytest

from buslens.bus import ConfigurationError
from buslens.collector import Collector
from support.buses import drain
from support.depot import ShipOrder


@dataclass(frozen=True)
class Slow:
    pass


def test_failures_and_slow_messages_stay_and_counts_are_exact(recorded):
    bus, collector = recorded(sample=0.1, slow=0.2)

    @bus.handler
    def wait(message: Slow):
        time.sleep(0.2)

    bus.dispatch(Slow())
    bus.dispatch_many(ShipOrder(n, {"fails": n % 100 == 0}) for n in range(2000))
    drain(bus)
    waiting = bus.dispatch(ShipOrder(-1))
    collector.catch_up()
    traces = collector.traces
    assert (traces.count("state:dead"), traces.count("type:Slow")) == (20, 1)
    assert traces.message(waiting.id)
    assert 100 < traces.count("state:succeeded") < 300
    total = traces.activity(time.time() - 600, time.time()).total
    assert (total.dispatched, total.succeeded, total.dead) == (2002, 1981, 20)


def test_what_is_exported_is_kept(backend, recorded):
    bus, collector = recorded(sample=0)
    bus.dispatch(ShipOrder(1))
    drain(bus)
    collector.catch_up()
    assert collector.traces.count("") == 1


def test_a_share_that_is_no_share_is_refused():
    with pytest.raises(ConfigurationError, match="from 0 to 1"):
        Collector(sample=10)
