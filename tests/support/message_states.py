"""A real bus on which a test brings a message into any state, and reads what the dashboard says of it."""

import logging
import threading
from dataclasses import dataclass

import pytest

from buslens.bus import Bus, Retry
from buslens.bus.workers import Worker, WorkerOptions
from buslens.collector import Collector
from buslens.operations import Operations
from support.buses import Clock

logger = logging.getLogger("studio")


@dataclass(frozen=True)
class Render:
    n: int
    tenant: str = "acme"


@dataclass(frozen=True)
class Apologise:
    n: int


class Studio:
    """`during[n]` is called by the handler of message n, which first writes to the log."""

    def __init__(self):
        self.clock = Clock()
        self.bus = Bus(clock=self.clock, transports={"hooks": "sync://?retry=true&failure_transport=true"})
        self.collector = Collector()
        self.collector.attach(self.bus)
        self.operations = Operations(self.bus, self.collector)
        self.during = {}
        self.bus.route(Apologise, queue="mail")

        @self.bus.handler
        def render(message: Render | Apologise):
            logger.warning("Rendering <b>%s</b>", message.n)
            self.during.get(message.n, lambda: None)()

    def route(self, **options):
        place = {} if "transport" in options else {"queue": "media"}
        self.bus.route(Render, **({"retry": Retry(max_retries=0)} | place | options))

    def fail(self, n, error=None):
        def raising():
            raise error or ValueError("no codec")

        self.during[n] = raising

    def send(self, count, **options):
        return [self.bus.dispatch(Render(n), **options).id for n in range(count)]

    def work(self, *queues):
        # Playwright keeps an event loop running in the main thread.
        worker = Worker(self.bus, WorkerOptions(queues=queues or ("media",), burst=True))
        working = threading.Thread(target=worker.run)
        working.start()
        working.join()

    def view(self, message_id):
        self.collector.flush()
        return self.operations.message(message_id)

    def standing(self, message_id):
        return self.view(message_id).standing


@pytest.fixture
def studio():
    studio = Studio()
    yield studio
    studio.collector.close()
    studio.bus.close()
