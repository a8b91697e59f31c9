"""Queues, workers and counts by state. Every page reads this, so it keeps to tallies and a few records."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from ..bus.controls.pauses import PAUSED_LANE, Pause, Pauses
from ..bus.signals import WorkerStatus
from ..bus.stores.contract import MAIN_LANE, Count, Store
from ..bus.workers.roster import live_workers
from ..collector.model import Health, State
from ..collector.reading.queue_rates import QueueRates, read_queue_rates
from .sources import Sources


class QueueStats(Struct, frozen=True, kw_only=True):
    name: str
    queued: int = 0
    """Due, and waiting only for a worker."""
    throttled: int = 0
    """Due, and waiting for a limit."""
    paused: int = 0
    """Due, and kept back by a pause of the queue or of their type."""
    delayed: int = 0
    """Not yet due: delayed, or backing off before a retry."""
    running: int = 0
    """Leased to a worker."""
    dead: int = 0
    is_paused: bool = False
    """The queue itself. `Stats.pauses` says by whom."""
    oldest_wait: float | None = None
    """Seconds for which the oldest queued, throttled or paused message has been due."""
    oldest_queued: float | None = None
    """The same for the queued alone: how far the workers are behind."""
    rate_in: float | None = None
    """Dispatched a second, over the last minute. None without the traces."""
    rate_out: float | None = None
    """Succeeded, dead or discarded a second, likewise."""
    drains_in: float | None = None
    """Seconds until none is queued or throttled, at those rates. None unless that backlog is shrinking."""
    workers: int = 0
    """Live workers that serve it."""

    @property
    def backlog(self) -> int:
        """Those that will start with no operator's help."""
        return self.queued + self.throttled

    @property
    def waiting(self) -> int:
        return self.backlog + self.paused + self.delayed

    @property
    def is_stranded(self) -> bool:
        return self.backlog > 0 and not self.workers and not self.is_paused


class PauseStats(Struct, frozen=True, kw_only=True):
    target: str
    """`queue` or `type`."""
    name: str
    actor: str
    since: float
    waiting: int
    """Messages that it keeps back. A type's are counted as workers come to them."""


class Stats(Struct, frozen=True, kw_only=True):
    queues: list[QueueStats]
    """By name: every queue that has messages, a live worker or a pause."""
    workers: list[WorkerStatus]
    """The live ones."""
    pauses: list[PauseStats] = []
    """Oldest first."""
    states: dict[State, int]
    """Messages in each state, as the traces count them; `dead` is the store's count."""
    traces: Health | None
    """None when the traces cannot be reached."""
    at: float
    missing: tuple[str, ...] = ()

    @property
    def dead(self) -> int:
        return self.states.get("dead", 0)

    @property
    def throttled(self) -> int:
        return sum(queue.throttled for queue in self.queues)


class _Depths:
    """The store's counts, by queue."""

    def __init__(self, store: Store) -> None:
        self.pauses = Pauses.read(store)
        self.all = {(each.queue, each.state): each for each in store.counts() if each.state != "removed"}
        self.main = _by_queue(store.counts(state="ready", lane=MAIN_LANE))
        # A lifted pause counts too, until workers have moved its messages back.
        self.set_aside = {
            pause: Counter({each.queue: each.total for each in _paused_lane(store, pause)})
            for pause, _ in self.pauses.stored
            if pause.target == "type"
        }

    @property
    def queues(self) -> set[str]:
        return {queue for queue, _ in self.all} | self.pauses.queues


def stats(sources: Sources) -> Stats:
    depths = sources.store(_Depths)
    workers = sources.store(live_workers) or []
    now = sources.now()
    rates = sources.query(read_queue_rates, now)
    serving = Counter(queue for worker in workers for queue in worker.queues)
    queues = (
        [
            _queue_stats(
                name, depths, None if rates is None else rates.get(name, QueueRates()), serving[name], now
            )
            for name in sorted(depths.queues | set(serving))
        ]
        if depths
        else []
    )

    health = sources.traces(lambda traces: traces.health())
    states = dict(health.states) if health else {}
    if depths:
        states["dead"] = sum(queue.dead for queue in queues)
    return Stats(
        queues=queues,
        workers=workers,
        pauses=[_pause_stats(pause, depths, queues) for pause in depths.pauses.active] if depths else [],
        states=states,
        traces=health,
        at=now,
        missing=sources.missing,
    )


def _queue_stats(
    name: str, depths: _Depths, rates: QueueRates | None, workers: int, now: float
) -> QueueStats:
    none = Count(name, "ready", 0, 0, now)
    ready, main = depths.all.get((name, "ready"), none), depths.main.get(name, none)
    set_aside = sum(counts[name] for counts in depths.set_aside.values())
    paused = sum(counts[name] for pause, counts in depths.set_aside.items() if not pause.lifted)
    queued = main.due + set_aside - paused
    # The counts are read one after another, so they can differ by what moved in between.
    throttled = max(0, ready.due - main.due - set_aside)
    if is_paused := name in depths.pauses.queues:
        queued, paused = 0, paused + queued
    shrinking = rates.leaving - rates.arriving if rates and workers and not is_paused else 0.0
    return QueueStats(
        name=name,
        queued=queued,
        throttled=throttled,
        paused=paused,
        delayed=ready.total - ready.due,
        running=depths.all.get((name, "leased"), none).total,
        dead=depths.all.get((name, "dead"), none).total,
        is_paused=is_paused,
        oldest_wait=max(0.0, now - ready.earliest_due) if ready.due else None,
        oldest_queued=max(0.0, now - main.earliest_due) if queued and main.due else None,
        rate_in=rates.arriving if rates else None,
        rate_out=rates.leaving if rates else None,
        drains_in=(queued + throttled) / shrinking if queued + throttled and shrinking > 0 else None,
        workers=workers,
    )


def _pause_stats(pause: Pause, depths: _Depths, queues: list[QueueStats]) -> PauseStats:
    if pause.target == "type":
        waiting = depths.set_aside[pause].total()
    else:
        waiting = sum(queue.paused + queue.throttled for queue in queues if queue.name == pause.name)
    return PauseStats(
        target=pause.target, name=pause.name, actor=pause.actor, since=pause.since, waiting=waiting
    )


def _paused_lane(store: Store, pause: Pause) -> list[Count]:
    return store.counts(state="ready", lane=PAUSED_LANE + pause.name)


def _by_queue(counts: Iterable[Count]) -> dict[str, Count]:
    return {count.queue: count for count in counts}
