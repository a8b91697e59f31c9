"""Buslens: dispatching and working, on default settings. Workers load their bus from here."""

import os
from contextlib import closing
from dataclasses import dataclass

from buslens.bus import Bus
from buslens.bus.stores.contract import Delete

from . import measuring
from .measuring import note_handled, seconds_for, tenant, title, verify

WORKER = ("buslens", "worker", f"{__name__}:bus")
BATCH = 1000
CHURN_ROUNDS = 20


@dataclass(frozen=True)
class ProcessPodcast:
    number: int
    tenant: str
    title: str


_server = os.environ.get(measuring.SERVER, "")
if _server.startswith("amqp"):
    bus = Bus(transports={"media": _server})
    bus.route(ProcessPodcast, transport="media")
else:
    bus = Bus(_server or None)
    bus.route(ProcessPodcast, queue="media")


@bus.handler
def process(message: ProcessPodcast) -> None:
    note_handled(message.number)


def podcast(number: int) -> ProcessPodcast:
    return ProcessPodcast(number, tenant(number), title(number))


def send(number: int) -> None:
    bus.dispatch(podcast(number))


def send_many(count: int) -> None:
    for start in range(0, count, BATCH):
        bus.dispatch_many(map(podcast, range(start, min(start + BATCH, count))))


def stored() -> int:
    waiting = 0
    for broker in bus.brokers.values():
        with closing(broker.connect_consumer()) as link:
            waiting += link.count_waiting()
    return waiting + sum(count.total for count in bus.store.counts())


def dispatch(count: int) -> float:
    rate = measuring.send_rate(send, count)
    verify("Messages stored", stored(), count)
    return rate


def dispatch_many(count: int) -> float:
    bus.store.open()
    seconds = seconds_for(lambda: send_many(count))
    verify("Messages stored", stored(), count)
    return count / seconds


def drain(count: int) -> float:
    send_many(count)
    return measuring.drain_rate(WORKER, count, lambda: not stored())


def drain_after_churn(count: int) -> float:
    """A drain of a table through which twenty times as many have just passed."""
    for _ in range(CHURN_ROUNDS):
        send_many(count)
        while rows := bus.store.claim("media", 500, "churn", 30):
            bus.store.commit([[Delete(row.id, row.token) for row in rows]], durable=False)
    return drain(count)


def pickup(count: int) -> float:
    return measuring.pickup_delay(WORKER, count, send, measuring.SHORT_IDLE)


def pickup_after_long_idle(count: int) -> float:
    return measuring.pickup_delay(WORKER, count, send, measuring.LONG_IDLE)


def idle_load(seconds: int) -> float:
    return measuring.idle_load(WORKER, seconds, send)
