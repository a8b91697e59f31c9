"""Flower's event state and search index, in memory, fed without a broker."""

import time
import uuid
from collections.abc import Iterator
from typing import Any

from flower.events import EventsState

from .measuring import seconds_for, tenant, title, verify


def ingest(count: int) -> float:
    events = [event for number in range(count) for event in _lifecycle(number)]
    state = EventsState(max_tasks_in_memory=count)
    seconds = seconds_for(lambda: [state.event(event) for event in events])
    verify("Successes", sum(task.state == "SUCCESS" for task in state.tasks.values()), count)
    found = state.search_engine.matching_ids(f'"{title(count - 1)}"')
    verify("Search results", list(found), [events[-1]["uuid"]])
    return count / seconds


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
