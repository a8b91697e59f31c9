"""Buslens: the collector, on default settings."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from buslens.bus import Bus, signals
from buslens.bus.workers import Worker, WorkerOptions
from buslens.collector import Collector

from .measuring import drain_rate, seconds_for, title, verify
from .queueing import ProcessPodcast, bus, podcast, send_many, stored

LIFECYCLE = (signals.dispatched, signals.sent, signals.message_received, signals.message_handled)


def ingest(count: int) -> float:
    events = _real_lifecycles(count)
    collector = _attached_to(bus)

    def replay() -> None:
        for signal, event in events:
            signal.emit(bus, event)
        collector.flush()

    seconds = seconds_for(replay)
    _verify_traces(collector, count)
    collector.close()
    return count / seconds


def trace_size(count: int) -> float:
    ingest(count)
    return sum(path.stat().st_size for path in Path(".buslens").glob("traces.db*")) / count


def recording_cost(count: int) -> float:
    inline = Bus()
    messages = [podcast(number) for number in range(count)]

    @inline.handler
    def do_nothing(message: ProcessPodcast) -> None:
        pass

    def dispatch_all() -> None:
        for message in messages:
            inline.dispatch(message)

    bare = seconds_for(dispatch_all, time.thread_time)
    collector = _attached_to(inline)
    recorded = seconds_for(dispatch_all, time.thread_time)
    collector.flush()
    _verify_traces(collector, count)
    return 1e6 * (recorded - bare) / count


def drain(count: int) -> float:
    from . import recorded_app

    collector = recorded_app.collector
    send_many(count)
    collector.flush()
    rate = drain_rate(
        ("buslens", "worker", f"{recorded_app.__name__}:bus"),
        count,
        lambda: not stored() and _succeeded(collector) == count,
    )
    _verify_traces(collector, count)
    return rate


def _attached_to(source: Bus) -> Collector:
    collector = Collector()
    collector.attach(source)
    verify("Traces at the start", _succeeded(collector), 0)
    return collector


def _real_lifecycles(count: int) -> list[tuple[signals.EventSignal[Any], object]]:
    """What the bus signals as it sends and runs these messages, one message's events after another's."""
    events: list[tuple[signals.EventSignal[Any], Any]] = []
    with ExitStack() as listening:
        for signal in LIFECYCLE:
            listening.enter_context(
                signal.connected_to(lambda _, event, signal=signal: events.append((signal, event)))
            )
        send_many(count)
        Worker(bus, WorkerOptions(burst=True)).run()
    verify("Events", len(events), len(LIFECYCLE) * count)
    return sorted(events, key=lambda pair: pair[1].envelope.id)


def _succeeded(collector: Collector) -> int:
    return collector.traces.state_counts().get("succeeded", 0)


def _verify_traces(collector: Collector, count: int) -> None:
    verify("Traces of successes", _succeeded(collector), count)
    verify("Events dropped", collector.traces.health().dropped_events, 0)
    found = collector.traces.messages(f'"{title(count - 1)}"').items
    verify("Search results", [summary.state for summary in found], ["succeeded"])
