"""The bounded buffer between the callers' threads and the writer's."""

import threading
import time
from bisect import bisect_left
from itertools import accumulate

from msgspec import Struct

from .notes import Note

# Notes are weighed in rough bytes, so that one limit bounds both many small notes and a few huge ones.
_NOTE_WEIGHT = 500
_FAILURE_WEIGHT = 4000
# A writer that has spent this many seconds on one batch is stalled, and nobody waits for it any longer.
_PATIENCE = 1.0
# Processor seconds for a batch: wordy payloads must not hold the file long, or make the writer look stalled.
_BATCH_EFFORT = 0.1


class Thresholds(Struct, frozen=True):
    """How much may wait in the buffer before each thing happens."""

    hurry: int
    """The writer is woken at once, and takes this much at most."""
    slow: int
    """Callers wait for a healthy writer."""
    shed: int
    """Only failures are taken."""
    full: int

    @classmethod
    def within(cls, size: int) -> "Thresholds":
        return cls(hurry=size // 20, slow=size // 8, shed=size * 3 // 4, full=size)


class Buffer:
    """Adding takes no lock, so it is safe in a signal handler or a finalizer."""

    def __init__(self, size: int) -> None:
        self.wanted = threading.Event()
        """Set when the writer should not linger."""
        self.removed = 0
        self.dropped = 0
        """Events, since this process began."""
        self._thresholds = Thresholds.within(size)
        self._notes: list[Note] = []
        self._weight = 0
        self._taken_at: float | None = None
        self._taken_weight = 0
        self._batch_weight = self._thresholds.hurry // 8
        self._failing = False
        self._progress = threading.Condition()
        self._taker: int | None = None

    @property
    def added(self) -> int:
        with self._progress:
            return self.removed + len(self._notes)

    def add(self, note: Note, urgent: bool = False) -> None:
        if self._weight >= self._thresholds.hurry and not self._make_room(urgent):
            self.dropped += len(note.events)
            return
        weight = _weight_of(note)
        self._weight += weight
        self._notes.append(note)

    def take(self) -> list[Note]:
        """The oldest notes. They stay in the buffer until `remove`, so a failed write loses none."""
        self._taker, self._taken_at = threading.get_ident(), time.monotonic()
        batch = self._notes[: self._batch_weight // _NOTE_WEIGHT + 1]
        weights = list(accumulate(map(_weight_of, batch), initial=0))
        count = min(len(batch), bisect_left(weights, self._batch_weight))
        self._taken_weight = weights[count]
        return batch[:count]

    def remove(self, batch: list[Note], effort: float) -> None:
        """The batch is stored, for `effort` seconds of processor time. The next is sized by that."""
        if effort > _BATCH_EFFORT or self._taken_weight >= self._batch_weight:
            affordable = int(self._taken_weight * _BATCH_EFFORT / (effort + 1e-6))
            self._batch_weight = max(_NOTE_WEIGHT, min(affordable, self._thresholds.hurry))
        with self._progress:
            del self._notes[: len(batch)]
            # Threads that add at once can miscount, so an empty buffer starts from zero.
            self._weight = self._weight - self._taken_weight if self._notes else 0
            self.removed += len(batch)
            self._taken_at, self._failing = None, False
            if self._weight >= self._batch_weight:
                self.wanted.set()
            self._progress.notify_all()

    def fail(self) -> None:
        """The batch could not be written."""
        with self._progress:
            self._failing = True
            self._progress.notify_all()

    def _make_room(self, urgent: bool) -> bool:
        if not self.wanted.is_set():
            self.wanted.set()
        if self._weight >= self._thresholds.slow and threading.get_ident() != self._taker:
            deadline = time.monotonic() + _PATIENCE
            with self._progress:
                while self._weight >= self._thresholds.slow and not self._failing:
                    stalled_at = (self._taken_at or deadline) + _PATIENCE
                    if (patience := min(deadline, stalled_at) - time.monotonic()) <= 0:
                        break
                    self._progress.wait(patience)
        return self._weight < (self._thresholds.full if urgent else self._thresholds.shed)


def _weight_of(note: Note) -> int:
    if note.logs:
        # Its body is shared with the other notes of its attempt.
        return _NOTE_WEIGHT + sum(len(log.text) for log in note.logs)
    return (_FAILURE_WEIGHT if note.failures else _NOTE_WEIGHT) + len(note.body or b"")
