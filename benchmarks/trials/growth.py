"""Buslens: microseconds for each step of a chain or child of a flow, recorded, as their number grows."""

from dataclasses import dataclass

from buslens.bus import Bus, Chain
from buslens.bus.workers import Worker, WorkerOptions
from buslens.collector import Collector

from .measuring import seconds_for, verify


@dataclass(frozen=True)
class Step:
    children: int = 0


bus, collector = Bus(), Collector()
collector.attach(bus)
bus.route(Step)


@bus.handler
def run(message: Step) -> None:
    if message.children:
        bus.dispatch_many([Step()] * message.children)


def chain(count: int, parts: int = 1) -> float:
    return _cost([Chain(*[Step()] * (count // parts))] * parts, count)


def short_chains(count: int) -> float:
    return chain(count, 10)


def flow(count: int, parts: int = 1) -> float:
    return _cost([Step(count // parts)] * parts, count + parts)


def small_flows(count: int) -> float:
    return flow(count, 10)


def _cost(roots: list[object], count: int) -> float:
    def work() -> None:
        for root in roots:
            bus.dispatch(root)
            Worker(bus, WorkerOptions(burst=True)).run()
        collector.flush()

    bus.store.open()
    collector.catch_up()
    seconds = seconds_for(work)
    verify("Successes", collector.traces.state_counts()["succeeded"], count)
    return 1e6 * seconds / count
