"""Queues, workers and counts by state."""

from ..bus.signals import WorkerStatus
from ..bus.stores.contract import Count
from ..bus.workers.roster import live_workers
from ..collector.model import STATES
from .model import QueueStats, Stats
from .sources import Sources


def stats(sources: Sources) -> Stats:
    counts = sources.store(lambda store: store.counts())
    workers = sources.store(live_workers) or []
    now = sources.now()
    present = [count for count in counts or () if count.state != "removed"]
    names = {count.queue for count in present} | {queue for worker in workers for queue in worker.queues}
    queues = [_queue_stats(name, present, workers, now) for name in sorted(names)]

    traced = sources.traces(lambda traces: traces.state_counts())
    states = {} if traced is None else {state: traced.get(state, 0) for state in STATES}
    if counts is not None:
        states["dead"] = sum(queue.dead for queue in queues)
    health = sources.traces(lambda traces: traces.health())
    return Stats(
        queues=queues, workers=workers, states=states, traces=health, at=now, missing=sources.missing
    )


def _queue_stats(name: str, counts: list[Count], workers: list[WorkerStatus], now: float) -> QueueStats:
    by_state = {count.state: count for count in counts if count.queue == name}
    ready, leased, dead = by_state.get("ready"), by_state.get("leased"), by_state.get("dead")
    return QueueStats(
        name=name,
        queued=ready.due if ready else 0,
        delayed=ready.total - ready.due if ready else 0,
        running=leased.total if leased else 0,
        dead=dead.total if dead else 0,
        oldest_wait=max(0.0, now - ready.earliest_due) if ready and ready.due else None,
        workers=sum(name in worker.queues for worker in workers),
    )
