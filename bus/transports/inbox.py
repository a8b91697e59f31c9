"""A worker's consumer of one broker queue. It moves messages into the store, a little ahead of the workers.

They then run as any others do, so leases, crash counts, limits and retries need no second set of rules. No
delivery stays unacknowledged during a handler, and no handler keeps this thread from its heartbeats.
"""

import logging
import threading
from contextlib import closing
from time import monotonic
from typing import TYPE_CHECKING

from ..controls.pauses import Pauses
from ..diagnostics.logs import log_failure
from ..errors import BrokerError, StoreError
from ..quantities import format_duration
from ..stores.contract import MAIN_LANE
from .arrivals import store_deliveries
from .publishing import consumed_queues, note_consumed

if TYPE_CHECKING:
    from ..bus import Bus
    from .amqp import AmqpTransport
    from .amqp_link import AmqpLink

logger = logging.getLogger("buslens.worker")

# With this many due in the store, the rest stay with the broker.
AHEAD = 1000
_TICK = 0.1
_TICK_WHILE_FULL = 0.01
_FULL_BEFORE_CANCEL = 0.5
LONGEST_PAUSE = 5.0


class Inbox:
    def __init__(self, bus: "Bus", transport: "AmqpTransport", wake: threading.Event) -> None:
        self._bus = bus
        self._transport = transport
        self._wake = wake
        self._thread: threading.Thread | None = None
        self._stopped = threading.Event()
        self._asked = threading.Event()
        self._answered = threading.Event()
        self._is_drained = False
        self._pause = 0.0
        self._had_room_at = 0.0

    def start(self) -> None:
        """Raises if the broker cannot be used, so that a wrong URL ends the worker at once."""
        link = self._transport.connect_consumer()
        self._thread = threading.Thread(
            target=self._keep_moving, args=[link], name="buslens-inbox", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()

    def join(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join(LONGEST_PAUSE)

    def is_drained(self) -> bool:
        """Whether the broker, asked now, has nothing for this worker."""
        self._answered.clear()
        self._asked.set()
        return self._answered.wait(10 * _TICK) and self._is_drained

    def _keep_moving(self, link: "AmqpLink | None") -> None:
        while link or not self._stopped.is_set():
            try:
                # Closing gives back to the broker whatever has not been acknowledged.
                with closing(link or self._transport.connect_consumer()) as connected:
                    link = None
                    note_consumed(self._bus.store, self._transport.name)
                    self._move(connected)
            except Exception as error:
                self._stopped.wait(self._pause_after(error))

    def _move(self, link: "AmqpLink") -> None:
        while not self._stopped.is_set():
            try:
                self._turn(link)
                self._pause = 0.0
            except BrokerError:
                raise
            except StoreError as error:
                # Deliveries are kept meanwhile: a quorum queue drops one that has come back too often.
                resume_at = monotonic() + self._pause_after(error)
                while monotonic() < resume_at and not self._stopped.is_set():
                    link.attend(_TICK)
        link.stop_consuming()
        while self._store_received(link, 0):
            pass

    def _turn(self, link: "AmqpLink") -> None:
        is_paused = self._transport.name in Pauses.read(self._bus.store).queues
        if not is_paused and self._has_room():
            self._had_room_at = monotonic()
            link.start_consuming()
            asked = self._asked.is_set()
            self._asked.clear()
            waiting = link.count_waiting() if asked else 0
            moved = self._store_received(link, 0 if asked else _TICK)
            self._answer(asked, not waiting and not moved)
        elif monotonic() - self._had_room_at < _FULL_BEFORE_CANCEL and not is_paused:
            self._stopped.wait(_TICK_WHILE_FULL)
        else:
            # What it has been sent is stored, and not given back, for the same reason.
            link.stop_consuming()
            self._store_received(link, _TICK)
            self._answer(self._asked.is_set(), is_paused)

    def _has_room(self) -> bool:
        counts = self._bus.store.counts(state="ready", lane=MAIN_LANE)
        return sum(count.due for count in counts if count.queue == self._transport.name) < AHEAD

    def _store_received(self, link: "AmqpLink", timeout: float) -> bool:
        if deliveries := link.receive(timeout):
            store_deliveries(self._bus, self._transport.name, deliveries)
            self._wake.set()
            link.acknowledge(deliveries)
        return bool(deliveries)

    def _answer(self, was_asked: bool, is_drained: bool) -> None:
        if was_asked:
            self._is_drained = is_drained
            self._answered.set()

    def _pause_after(self, error: Exception) -> float:
        self._pause = min(max(2 * self._pause, 0.05), LONGEST_PAUSE)
        text = f"{error} Trying again in {format_duration(self._pause)}."
        log_failure(logger, logging.ERROR, text, None if isinstance(error, StoreError) else error)
        return self._pause


class Inboxes:
    """One for each of a worker's queues that is a broker's, unless this bus only publishes there."""

    def __init__(self, bus: "Bus", queues: tuple[str, ...], wake: threading.Event) -> None:
        names = consumed_queues(bus).intersection(queues)
        self._all = [Inbox(bus, transport, wake) for name, transport in bus.brokers.items() if name in names]

    def start(self) -> None:
        try:
            for inbox in self._all:
                inbox.start()
        except StoreError:
            self.join()
            raise

    def stop(self) -> None:
        for inbox in self._all:
            inbox.stop()

    def join(self) -> None:
        for inbox in self._all:
            inbox.join()

    def are_drained(self) -> bool:
        return all(inbox.is_drained() for inbox in self._all)
