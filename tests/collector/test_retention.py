import os
import random
import threading
from contextlib import suppress

import pytest

from buslens.collector.duties.lease import LEASE, Interrupted, Lease
from buslens.collector.duties.retention import prune
from buslens.collector.search.members import BLOCK_SIZE
from support.stories import DAY, NOON, lifecycle

MIB = 1024 * 1024


def test_by_default_successes_go_after_a_week_and_dead_letters_stay(archive):
    archive.add({"word": "forgotten"}, at=NOON - 8 * DAY)
    waiting = archive.add(at=NOON - 9 * DAY, state="queued")
    dead = archive.add(at=NOON - 10 * DAY, state="dead")
    recent = archive.add(at=NOON - 6 * DAY)
    archive.collector.catch_up()
    assert archive.find() == [recent, waiting, dead]
    assert archive.sql("SELECT * FROM search_terms WHERE term LIKE 'forgotten%'") == []
    assert archive.traces.activity(NOON - 30 * DAY, NOON).total.succeeded == 2

    archive.now += 200 * DAY
    archive.collector.catch_up()
    assert archive.find() == [dead]
    assert archive.traces.message(dead).attempts[0].failures
    assert archive.sql("SELECT count(*) FROM rollups") == [(0,)]


def test_nothing_is_left_of_messages_that_all_expired(archive):
    archive.store([lifecycle({"n": n}, at=NOON - 8 * DAY) for n in range(BLOCK_SIZE + 10)])
    archive.collector.catch_up()
    for table in ("messages", "payloads", "search_terms", "search_blocks"):
        assert archive.sql(f"SELECT count(*) FROM {table}") == [(0,)]
    later = archive.add({"n": 1})
    assert archive.find("payload.n:1") == [later]


def test_the_file_settles_under_its_cap_and_keeps_failures_and_the_newest(open_archive):
    archive = open_archive(max_size="2 MiB")
    notes = [
        lifecycle({"n": n}, at=NOON - 9000 + n, state="succeeded" if n % 50 else "dead") for n in range(9000)
    ]
    archive.store(notes)
    assert archive.traces.health().size > 4 * MIB
    archive.collector.catch_up()
    assert 1.5 * MIB < os.path.getsize("traces.db") <= 2 * MIB
    assert len(archive.find("state:dead")) == 180
    kept = archive.find("state:succeeded")
    assert kept == [note.id for note in reversed(notes) if not note.failures][: len(kept)]
    assert (
        archive.traces.health().messages
        == len(kept) + 180
        == archive.sql("SELECT count(*) FROM messages")[0][0]
    )


def test_big_failures_go_too_when_nothing_else_is_left(open_archive):
    archive, dice = open_archive(max_size="1 MiB"), random.Random(1)
    ids = [
        archive.add({"blob": dice.randbytes(5000).hex()}, state="dead", at=NOON - 100 + n) for n in range(100)
    ]
    archive.collector.catch_up()
    assert os.path.getsize("traces.db") <= MIB
    kept = archive.find()
    assert len(kept) > 5
    assert kept == ids[::-1][: len(kept)]


def test_a_reader_with_no_limits_of_its_own_keeps_the_applications(open_archive):
    application = open_archive(max_age=90 * DAY)
    kept = application.add(at=NOON - 60 * DAY)
    application.add(at=NOON - 91 * DAY)
    assert application.traces.health().messages == 2
    dashboard = open_archive()
    dashboard.collector.catch_up()
    assert dashboard.find() == [kept]


def test_pruning_that_is_interrupted_at_any_step_is_finished_later(open_archive):
    archive = open_archive(max_size="1 MiB")
    archive.store([lifecycle({"n": n}, at=NOON - 9000 + n) for n in range(3000)])
    assert archive.traces.health().messages == 3000
    for steps in range(1, 8):
        lease = Lease(archive.file, "delete old messages", lambda: archive.now, StopsAfter(steps))
        with suppress(Interrupted):
            prune(lease)
        archive.now += LEASE + 1
        assert len(archive.find()) == archive.traces.health().messages
    archive.collector.catch_up()
    assert os.path.getsize("traces.db") <= MIB
    assert archive.sql("SELECT count(*) FROM search_terms WHERE term LIKE '%.n'") == [(len(archive.find()),)]


class StopsAfter(threading.Event):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def is_set(self):
        self.steps -= 1
        return self.steps < 0


def test_a_duty_has_one_holder_until_it_is_released_or_lapses(archive):
    first, second = (Lease(archive.file, "duty", lambda: archive.now, threading.Event()) for _ in range(2))

    def take(lease):
        with lease.write():
            pass

    take(first)
    with pytest.raises(Interrupted):
        take(second)
    archive.now += LEASE + 1
    take(second)
    with pytest.raises(Interrupted):
        take(first)
    second.release()
    take(first)
