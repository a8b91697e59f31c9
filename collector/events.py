"""Events as they are stored: each stands alone, and knows its place in its message's story."""

from collections.abc import Callable
from operator import attrgetter, lt
from typing import Any, ClassVar, Literal

from msgspec import Struct

from ..bus.diagnostics.failure import Failure
from ..bus.errors import WorkerLost
from ..bus.messages.naming import stable_name

# An event that was read back from the store has no producer, and gives way to the original.
RECOVERED = ""
_LONGEST_ERROR_LINE = 300

Place = tuple[int, int, int]
Ending = Literal["succeeded", "failed", "deferred", "lost"]
# Name, offset, duration, and whether it failed.
HandlerTiming = tuple[str, float, float, bool]


class _Event(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    step: ClassVar[int]
    """Orders the events of one attempt."""
    turn: ClassVar[Any] = 0
    """Orders those of one step that can come again."""

    at: float
    attempt: int
    """0 before the first attempt."""
    producer: str
    sequence: int


class Dispatched(_Event, frozen=True, tag="dispatched"):
    """Stored only for a message that runs in its caller, where it stands for the start of an attempt."""

    step = 0


class Held(_Event, frozen=True, tag="held"):
    step = 3
    until: str


class Released(_Event, frozen=True, tag="released"):
    step = 6


class Sent(_Event, frozen=True, tag="sent"):
    step = 10
    due_at: float
    for_another_program: bool = False


class Received(_Event, frozen=True, tag="received"):
    step = 20
    worker: str
    due_at: float
    release: str | None = None


class Finished(_Event, frozen=True, tag="finished"):
    step = 30
    outcome: Ending
    worker: str | None
    started_at: float
    duration: float
    handlers: tuple[HandlerTiming, ...] = ()
    error: tuple[str, str] | None = None
    """The type and the start of the message of its first failure."""
    release: str | None = None
    """Set when it ran in its caller, and so has no `Received` to say."""


class RetryScheduled(_Event, frozen=True, tag="retry_scheduled"):
    step = 40
    due_at: float
    cause: str
    retries_used: int
    max_retries: int


class DeadLettered(_Event, frozen=True, tag="dead_lettered"):
    step = 50
    reason: str
    death: int
    group: str = ""
    """The fingerprint of its cause."""


class Discarded(_Event, frozen=True, tag="discarded"):
    step = 60
    reason: str


class Throttled(_Event, frozen=True, tag="throttled"):
    step = 70
    limit: str
    digest: str
    label: str
    revision: int

    @property
    def turn(self) -> int:
        return 2 * self.revision + 1


class _OperatorEvent(_Event, frozen=True):
    step = 70
    actor: str
    revision: int
    due_at: float = 0.0
    reason: str | None = None
    edited: bool = False

    @property
    def turn(self) -> int:
        return 2 * self.revision


class OperatorRetried(_OperatorEvent, frozen=True, tag="operator_retried"):
    pass


class OperatorRemoved(_OperatorEvent, frozen=True, tag="operator_removed"):
    pass


class OperatorRestored(_OperatorEvent, frozen=True, tag="operator_restored"):
    pass


class OperatorCancelled(_OperatorEvent, frozen=True, tag="operator_cancelled"):
    pass


class OperatorUncancelled(_OperatorEvent, frozen=True, tag="operator_uncancelled"):
    pass


class OperatorHastened(_OperatorEvent, frozen=True, tag="operator_hastened"):
    pass


OperatorEvent = (
    OperatorRetried
    | OperatorRemoved
    | OperatorRestored
    | OperatorCancelled
    | OperatorUncancelled
    | OperatorHastened
)
Event = (
    Dispatched
    | Held
    | Released
    | Sent
    | Throttled
    | Received
    | Finished
    | RetryScheduled
    | DeadLettered
    | Discarded
    | OperatorEvent
)
place_of: Callable[[Event], Place] = attrgetter("attempt", "step", "turn")
"""Orders events without comparing clocks. Events with the same place are the same event."""


def merged(events: list[Event]) -> list[Event]:
    """One event for each place, in order. The same events give the same list, however often each comes."""
    places = list(map(place_of, events))
    if all(map(lt, places, places[1:])):
        return events
    by_place = {place_of(event): event for event in sorted(events, key=_precedence)}
    return [by_place[place] for place in sorted(by_place)]


def ending_of(failures: tuple[Failure, ...]) -> Ending:
    """How an attempt ended that neither succeeded nor was put off."""
    return "lost" if failures and failures[0].type == stable_name(WorkerLost) else "failed"


def first_error(failures: tuple[Failure, ...]) -> tuple[str, str] | None:
    return (failures[0].type, failures[0].message[:_LONGEST_ERROR_LINE]) if failures else None


def _precedence(event: Event) -> tuple[str, int, float]:
    return event.producer, event.sequence, event.at
