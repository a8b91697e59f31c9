"""A host whose clock differs from the server's."""

import time
from contextlib import closing
from dataclasses import dataclass

import pytest

from buslens.bus import Bus
from buslens.bus.messages.headers import decode_headers
from support.buses import listening, stored
from support.servers import on_server_stores


@dataclass(frozen=True)
class Ping:
    pass


@on_server_stores
@pytest.mark.parametrize("skew", [-300, 300])
@pytest.mark.parametrize("route", [{"queue": "jobs"}, {"transport": "here"}])
def test_even_a_processs_first_message_is_dated_by_the_stores_clock(monkeypatch, dispatch, skew, route):
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + skew)
    with closing(Bus(transports={"here": "sync://?failure_transport=true"}, clock=time.time)) as bus:
        bus.route(Ping, **route)

        @bus.handler
        def fail(message: Ping):
            raise OSError

        with listening(bus) as heard:
            dispatch(bus, Ping())
        [row] = stored(bus)
    times = [decode_headers(row.headers).dispatched_at, row.due, *(event.at for _, event in heard)]
    assert times == pytest.approx([real_time()] * len(times), abs=100)
    assert times[0] <= row.due
