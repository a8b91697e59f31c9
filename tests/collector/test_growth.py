"""Neither memory nor the file grows with what has passed through."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from buslens.bus.messages.headers import LimitKey
from support.stories import NOON, lifecycle

MIB = 1024 * 1024


def unlike_any_other(number):
    note = lifecycle(
        {f"field{number}": number},
        at=NOON - 3000 + number / 1000,
        worker=f"host{number}-1-abcd",
        queue=f"queue{number}",
    )
    keys = (LimitKey("api", f"{number:016x}", f"tenant{number}"),)
    return replace(note, headers=replace(note.headers, keys=keys))


def test_memory_levels_off_under_ever_new_workers_queues_keys_and_fields(archive):
    def blocks_after(start, count):
        for first in range(start, start + count, 500):
            archive.store([unlike_any_other(number) for number in range(first, first + 500)])
            assert len(archive.find(f"worker:host{first} key:tenant{first}")) == 1
        gc.collect()
        return sys.getallocatedblocks()

    # The first run fills the caches.
    full, later = blocks_after(0, 5000), blocks_after(5000, 3000)
    assert later - full < 1500


def test_pruning_during_ingest_keeps_pages_whole_and_the_file_under_its_cap(open_archive):
    archive = open_archive(max_size="1 MiB")

    def ingest():
        for first in range(0, 8000, 250):
            archive.store([lifecycle({"n": n}, at=NOON - 9000 + n) for n in range(first, first + 250)])

    with ThreadPoolExecutor(2) as pool:
        ingesting = pool.submit(ingest)
        while not ingesting.done():
            pruning = pool.submit(archive.collector.catch_up)
            times = [item.dispatched_at for item in archive.traces.messages("state:succeeded").items]
            assert times == sorted(set(times), reverse=True)
            pruning.result()
        ingesting.result()
    archive.collector.catch_up()
    assert os.path.getsize("traces.db") <= MIB
    assert len(archive.find("payload.n:7999")) == 1
    assert archive.traces.health().messages == len(archive.find()) < 8000
