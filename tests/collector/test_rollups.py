import random

import pytest

from buslens.collector.storage.rollups import MOST_LABELS_A_DAY
from support.stories import DAY, NOON, lifecycle


@pytest.mark.parametrize("period", [900, 3600, DAY, 7 * DAY, 30 * DAY])
def test_counts_are_exact_and_percentiles_within_five_percent(archive, period):
    dice = random.Random(period)
    runs = [dice.lognormvariate(-3, 2) for _ in range(600)]
    notes = [
        lifecycle(
            at=NOON - dice.uniform(10, period),
            duration=run,
            wait=2.0,
            state="dead" if n % 6 == 0 else "succeeded",
            type=f"T{n % 2}",
        )
        for n, run in enumerate(runs)
    ]
    archive.store(notes[:200])
    archive.store([*notes[200:], lifecycle(at=NOON - 2 * period)])

    activity = archive.traces.activity(NOON - period, NOON)
    total = activity.total
    assert (total.dispatched, total.succeeded, total.failed, total.dead) == (600, 500, 100, 100)
    assert sum(bucket.succeeded for bucket in activity.buckets) == 500
    assert 60 <= len(activity.buckets) <= 200
    assert activity.start + len(activity.buckets) * activity.width == NOON
    runs.sort()
    assert (total.run.p50, total.run.p95, total.run.p99) == pytest.approx(
        (runs[299], runs[569], runs[593]), rel=0.05
    )
    assert total.wait.p99 == pytest.approx(2.0, rel=0.05)
    by_type = {(row.type, row.queue): row.tally.dead for row in archive.traces.by_type(NOON - period, NOON)}
    assert by_type == {("T0", "orders"): 100, ("T1", "orders"): 0}


def test_each_event_counts_in_its_own_bucket(archive):
    archive.add(at=NOON - 95, wait=60)
    buckets = archive.traces.activity(NOON - 100, NOON).buckets
    assert [bucket.dispatched for bucket in buckets] == [1, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    assert [bucket.succeeded for bucket in buckets] == [0, 0, 0, 0, 0, 0, 1, 0, 0, 0]
    assert buckets[1].run is None


def test_ever_new_queues_share_one_label_past_the_cap(archive):
    for start in (0, 150):
        archive.store([lifecycle(queue=f"q{n}") for n in range(start, start + 150)])
    rows = archive.traces.by_type(NOON - 900, NOON)
    assert len(rows) == MOST_LABELS_A_DAY + 1
    assert (rows[0].type, rows[0].tally.succeeded) == ("(other)", 300 - MOST_LABELS_A_DAY)
