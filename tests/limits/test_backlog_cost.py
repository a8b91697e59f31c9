"""Waiting is free: what a worker asks of the store does not depend on how many wait."""

from collections import Counter
from contextlib import closing

import pytest

from buslens.bus import Bus, RateLimit
from buslens.bus.workers import WorkerOptions, admission
from buslens.bus.workers.intake import Intake
from buslens.bus.workers.slate import Slate
from support.calls import Call, by_tenant
from support.servers import on_every_store


def counted(store, monkeypatch):
    """Calls of each kind, and the items that they read or write."""
    tally = Counter()

    def counting(name, call):
        def count(*arguments, **options):
            result = call(*arguments, **options)
            tally[name] += 1
            tally[f"{name} items"] += sum(map(len, arguments[0])) if name == "commit" else len(result)
            return result

        return count

    for name in ("claim", "commit", "rows", "records", "counts"):
        monkeypatch.setattr(store, name, counting(name, getattr(store, name)))
    return tally


@on_every_store
def test_store_operations_do_not_grow_with_the_backlog(monkeypatch):
    now, costs = [1e9], []
    with closing(Bus(clock=lambda: now[0])) as bus:
        bus.route(Call, limits=[RateLimit("api", 1, per=60, key=by_tenant)])
        intake = Intake(bus, "worker", ["default"], WorkerOptions(), Slate())
        tally = counted(bus.store, monkeypatch)
        for more in (20, 2000):
            bus.dispatch_many(map(Call, range(more)))
            while intake.take(1, 1) or intake.has_more:
                pass
            tally.clear()
            started = 0
            for _ in range(8):
                now[0] += 35
                intake.look_around()
                started += len(intake.take(1, 1) + intake.take(1, 1))
            costs.append((started, dict(tally)))
    assert costs[0] == costs[1]
    assert costs[0][0] == 4


@on_every_store
@pytest.mark.parametrize(("for_all", "started"), [(100, 12), (5, 5)])
def test_keys_that_are_due_together_share_a_commit_and_keep_their_limits(monkeypatch, for_all, started):
    monkeypatch.setattr(admission, "monotonic", lambda: 0.0)
    with closing(Bus(clock=lambda: 1e9)) as bus:
        each, shared = RateLimit("each", 1, per=60, key=by_tenant), RateLimit("all", for_all, per=60)
        bus.route(Call, limits=[each, shared])
        bus.dispatch_many(Call(n, f"tenant{n % 12}") for n in range(24))
        intake = Intake(bus, "worker", ["default"], WorkerOptions(concurrency=50), Slate())
        batches = []
        while (jobs := intake.take(50, 50)) or intake.has_more:
            batches += [[job.envelope.message.n for job in jobs]] if jobs else []
    numbers = [number for batch in batches for number in batch]
    assert len(set(numbers)) == len(numbers) == started
    assert max(numbers) < 12
    assert len(batches) == 1 or for_all < 12
