"""Flower's event state and search index, in memory, fed without a broker."""

import sys
import time
import uuid
from collections.abc import Iterator
from typing import Any

from celery import Celery
from flower.app import Flower
from flower.events import EventsState
from flower.options import default_options
from flower.urls import settings

from .measuring import printed, resident_size, response_time, running, seconds_for, tenant, title, verify


def ingest(count: int) -> float:
    events = [event for number in range(count) for event in _lifecycle(number)]
    state = EventsState(max_tasks_in_memory=count)
    seconds = seconds_for(lambda: [state.event(event) for event in events])
    verify("Successes", sum(task.state == "SUCCESS" for task in state.tasks.values()), count)
    found = state.search_engine.matching_ids(f'"{title(count - 1)}"')
    verify("Search results", list(found), [events[-1]["uuid"]])
    return count / seconds


def task_list(count: int) -> float:
    return _served(count)[0]


def memory(count: int) -> float:
    return _served(count)[1]


def _served(count: int) -> tuple[float, float]:
    """Flower keeps a tenth as many as Buslens does. The request is the one that its Tasks page makes."""
    with running(("python", "-u", "-m", __name__, str(count // 10))) as server:
        port = printed(r"port (\d+)", server)[1]
        query = "draw=1&start=0&length=15&order[0][column]=7&order[0][dir]=desc&columns[7][data]=started"
        return response_time(f"http://127.0.0.1:{port}/tasks/datatable?{query}"), resident_size(server.pid)


def _serve(count: int) -> None:
    default_options.address, default_options.port, default_options.max_tasks = "127.0.0.1", 0, count
    flower = Flower(options=default_options, capp=Celery(broker="memory://"), **settings)
    for number in range(count):
        for event in _lifecycle(number):
            flower.events.state.event(event)
    verify("Tasks kept", len(flower.events.state.tasks), count)
    print("port", flower.start_http_server())
    flower.io_loop.start()


def _lifecycle(number: int) -> Iterator[dict[str, Any]]:
    """The four events that Celery sends for a task that succeeds."""
    task = str(uuid.uuid4())
    call = {
        "name": "app.process",
        "args": repr((number, tenant(number), title(number))),
        "kwargs": "{}",
        "root_id": task,
        "parent_id": None,
        "retries": 0,
        "eta": None,
        "expires": None,
    }
    steps = {
        "task-sent": call | {"queue": "media", "exchange": "", "routing_key": "media"},
        "task-received": call,
        "task-started": {},
        "task-succeeded": {"result": "None", "runtime": 0.0001},
    }
    for step, (kind, fields) in enumerate(steps.items()):
        now = time.time()
        yield fields | {
            "type": kind,
            "uuid": task,
            "hostname": "celery@worker",
            "pid": 1,
            "clock": len(steps) * number + step + 1,
            "utcoffset": 0,
            "timestamp": now,
            "local_received": now,
        }


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
