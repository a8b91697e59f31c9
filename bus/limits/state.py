"""What is known about one key of one limit, and the rules that read and change it. Pure."""

import math

from msgspec import Struct

from ..messages.headers import LimitKey
from .definitions import Terms

# Beyond this many, starts are rounded up onto a grid, so that a key's record stays small.
MAX_STARTS = 200
SAMPLE_EVERY = 20.0
SAMPLES_KEPT = 30
IDLE_KEPT = 60.0
# A slot's holder wakes those who wait. This is how long they wait if it never does.
SLOT_RECHECK = 30.0
_HOLDERS_KEPT = 7 * 86400.0


class Sample(Struct, array_like=True):
    at: float
    admitted: int
    waiting: int


class KeyState(Struct, omit_defaults=True):
    key: LimitKey
    terms: Terms
    """Those of the latest message to reach the front."""
    waiting: int = 0
    waiting_since: float | None = None
    queues: set[str] = set()
    """Where its lanes are."""
    starts: list[tuple[float, int]] = []
    """The latest time at which each permit could be used, and its cost. Oldest first."""
    holders: list[str] = []
    """Ids of the messages that have a slot, or that try a breaker."""
    failures: int = 0
    open_until: float = 0.0
    paused_until: float = 0.0
    paused_by: str | None = None
    """An operator, whose pause lasts until it is lifted."""
    mean_run: float = 0.0
    samples: list[Sample] = []

    @property
    def is_tripped(self) -> bool:
        return self.terms.kind == "breaker" and self.failures >= self.terms.allowed

    def is_shut(self, now: float) -> bool:
        return self.is_tripped or self.paused_by is not None or self.paused_until > now

    def used(self, now: float) -> int:
        if self.terms.kind == "rate":
            return sum(cost for at, cost in self.starts if at + self.terms.period > now)
        return self.failures if self.terms.kind == "breaker" else len(self.holders)

    def room(self, now: float) -> float:
        """How many more like the latest could start now."""
        if self.ready_at(now) > now:
            return 0
        if self.terms.kind == "breaker":
            return 1 if self.is_tripped else math.inf
        return (self.terms.allowed - self.used(now)) // self.terms.cost

    def ready_at(self, now: float) -> float:
        """When a message on the present terms could start, or when to look again."""
        if self.paused_by is not None:
            return math.inf
        if self.terms.kind == "rate":
            ready = self._window_frees_at(self.terms.cost, now)
        elif self.is_tripped:
            ready = now + SLOT_RECHECK if self.holders else self.open_until
        else:
            full = self.terms.kind == "concurrency" and len(self.holders) >= self.terms.allowed
            ready = now + SLOT_RECHECK if full else now
        return max(ready, self.paused_until, now)

    def expected_start(self, ahead: int, now: float) -> float | None:
        """When a message with so many like it in front should start. None when nothing says."""
        terms, first = self.terms, max(now, self.paused_until, self.open_until if self.is_tripped else 0)
        if self.paused_by is not None or terms.kind == "unique":
            return None
        if terms.kind == "rate":
            windows, place = divmod(ahead, terms.allowed // terms.cost)
            freed = self._window_frees_at((place + 1) * terms.cost, now)
            return max(first, freed) + windows * (terms.period + permit_life(terms.period))
        if terms.kind == "concurrency":
            return (
                first + (ahead + len(self.holders)) // terms.allowed * self.mean_run
                if self.mean_run
                else None
            )
        return first

    def charge(self, message_id: str, used_by: float, now: float) -> float:
        """Count a start that happens by `used_by`. Gives the time noted, for a refund."""
        self.sample(now, admitted=1)
        if self.terms.kind == "concurrency" or self.is_tripped:
            self.holders.append(message_id)
        if self.terms.kind != "rate":
            return used_by
        if self.terms.allowed > MAX_STARTS:
            grid = self.terms.period / MAX_STARTS
            used_by = math.ceil(used_by / grid) * grid
        costs = {at: cost for at, cost in self.starts if at + self.terms.period > now}
        costs[used_by] = costs.get(used_by, 0) + self.terms.cost
        self.starts = sorted(costs.items())
        return used_by

    def refund(self, noted_at: float, refunded: int) -> None:
        starts = [(at, cost - refunded if at == noted_at else cost) for at, cost in self.starts]
        self.starts = [(at, cost) for at, cost in starts if cost > 0]

    def release(self, message_id: str, duration: float | None, failed: bool | None, now: float) -> None:
        """`failed` is None for an ending that says nothing about the remote side."""
        was_trial = message_id in self.holders
        self.holders = [holder for holder in self.holders if holder != message_id]
        if duration is not None:
            self.mean_run = 0.8 * self.mean_run + 0.2 * duration if self.mean_run else duration
        # Once it is open, only its trial counts: other messages started before it opened.
        if self.terms.kind == "breaker" and failed is not None and (was_trial or not self.is_tripped):
            self.failures = self.failures + 1 if failed else 0
            self.open_until = now + self.terms.period if self.is_tripped else 0.0

    def sample(self, now: float, admitted: int = 0) -> None:
        at = now // SAMPLE_EVERY * SAMPLE_EVERY
        if not self.samples or self.samples[-1].at < at:
            self.samples = [*self.samples[1 - SAMPLES_KEPT :], Sample(at, 0, 0)]
        self.samples[-1].admitted += admitted
        self.samples[-1].waiting = self.waiting

    def expires(self, now: float) -> float | None:
        """When forgetting it changes nothing."""
        if self.waiting or self.paused_by is not None:
            return None
        if self.holders:
            return now + _HOLDERS_KEPT
        window_end = self.starts[-1][0] + self.terms.period if self.starts else now
        failures_end = now + 10 * self.terms.period if self.failures else now
        return max(window_end, failures_end, self.paused_until, now) + IDLE_KEPT

    def _window_frees_at(self, units: int, now: float) -> float:
        excess = self.used(now) + units - self.terms.allowed
        frees_at = now
        for at, cost in self.starts:
            if excess > 0 and at + self.terms.period > now:
                excess -= cost
                frees_at = at + self.terms.period
        return frees_at


def permit_life(period: float) -> float:
    """A start is counted as this much later than its admission, since that is how late it may come."""
    return min(0.025 * period, 0.25)
