"""Watching and driving a bus inside the test's own process."""

import contextlib
import threading
import time

from buslens.bus import signals
from buslens.bus.messages.headers import decode_headers
from buslens.bus.workers import Worker, WorkerOptions


class Clock:
    """Real time, plus however far the test has moved it."""

    def __init__(self):
        self.ahead = 0.0

    def __call__(self):
        return time.time() + self.ahead


def drain(bus, **options):
    """Run a worker until nothing is due."""
    Worker(bus, WorkerOptions(burst=True, **options)).run()


@contextlib.contextmanager
def working(bus, **options):
    worker = Worker(bus, WorkerOptions(**options))
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield worker
    finally:
        worker.stop()
        thread.join()


def stored(bus, state=None):
    return bus.store.rows(state=state, bodies=True, limit=100_000)


def dead_headers(bus):
    """The headers of the one dead letter."""
    [row] = stored(bus, "dead")
    return decode_headers(row.headers)


class Heard(list):
    """(signal name, event) pairs."""

    @property
    def names(self):
        return [name for name, _ in self]

    def events(self, name):
        return [event for heard, event in self if heard == name]


@contextlib.contextmanager
def listening(bus, *, skip=("worker_", "outcomes_")):
    heard = Heard()
    with contextlib.ExitStack() as connections:
        for signal in vars(signals).values():
            if isinstance(signal, signals.EventSignal) and not signal.name.startswith(skip):

                def receive(_, event, name=signal.name):
                    heard.append((name, event))

                connections.enter_context(signal.connected_to(receive, sender=bus))
        yield heard
