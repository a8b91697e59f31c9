"""Buslens: dispatching and working, on default settings. Workers load their bus from here."""

from dataclasses import dataclass

from buslens.bus import Bus

from . import measuring
from .measuring import note_handled, seconds_for, tenant, title, verify

WORKER = ("buslens", "worker", f"{__name__}:bus")
BATCH = 1000


@dataclass(frozen=True)
class ProcessPodcast:
    number: int
    tenant: str
    title: str


bus = Bus()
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
    return sum(count.total for count in bus.store.counts())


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


def pickup(count: int) -> float:
    return measuring.pickup_delay(WORKER, count, send, measuring.SHORT_IDLE)


def pickup_after_long_idle(count: int) -> float:
    return measuring.pickup_delay(WORKER, count, send, measuring.LONG_IDLE)


def idle_load(seconds: int) -> float:
    return measuring.idle_load(WORKER, seconds, send)
