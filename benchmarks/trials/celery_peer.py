"""Celery on Redis, with late acknowledgements, events, and Flower listening to them."""

import json
import os
import urllib.request
from contextlib import suppress

import redis
from celery import Celery

from ..servers import free_port
from . import measuring
from .measuring import note_handled, running, tenant, title, wait_for

WORKER = ("celery", "-A", __name__, "worker", "--pool=solo", "--task-events", "--loglevel=ERROR")

app = Celery(broker=os.environ[measuring.SERVER])
app.conf.update(task_acks_late=True, task_ignore_result=True)


@app.task
def process(number: int, tenant: str, title: str) -> None:
    note_handled(number)


def drain(count: int) -> float:
    for number in range(count):
        process.delay(number, tenant(number), title(number))
    port, client = free_port(), redis.Redis.from_url(os.environ[measuring.SERVER])
    os.environ["FLOWER_UNAUTHENTICATED_API"] = "true"
    with running(("celery", "-A", __name__, "flower", "--address=127.0.0.1", f"--port={port}")) as flower:
        wait_for(lambda: client.pubsub_numpat() > 0, flower)
        return measuring.drain_rate(WORKER, count, lambda: _successes(port) == count)


def _successes(port: int) -> int:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/workers?json=1") as answer:
        return sum(worker.get("task-succeeded", 0) for worker in json.load(answer)["data"])
    return 0
