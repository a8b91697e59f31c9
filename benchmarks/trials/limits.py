"""Buslens: a rate limit by key, under four worker processes. Handlers log their own start times."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from buslens.bus import Bus, RateLimit, Retry
from buslens.bus.controls.pauses import pause_key, resume_key
from buslens.bus.limits.board import agenda_space
from buslens.bus.limits.inspection import find_key, key_states, place_in_line
from buslens.bus.workers.roster import live_workers

from .dashboard import served
from .measuring import response_time, running, verify, wait_for

PER_SECOND = 50
_STARTS, _CALLS = Path("starts"), Path("calls")
_WATCHED_FOR = 10.0


@dataclass(frozen=True)
class Call:
    number: int
    tenant: str = "noisy"


class Daily(Call):
    pass


bus = Bus()
bus.route(
    Call,
    retry=Retry(max_retries=0),
    limits=[RateLimit("api", PER_SECOND, per=1, key=lambda call: call.tenant)],
)
bus.route(Daily, limits=[RateLimit("daily", 1, per=86400, key=lambda call: call.tenant)])


@bus.handler
def call(message: Call) -> None:
    now = time.time()
    with _STARTS.open("a") as log:
        log.write(f"{message.number} {now}\n")


def _counted(method: Callable[..., Any], log: int) -> Callable[..., Any]:
    def counting(*arguments: Any, **named: Any) -> Any:
        os.write(log, b".")
        return method(*arguments, **named)

    return counting


if _CALLS.exists():
    _log = os.open(_CALLS, os.O_WRONLY | os.O_APPEND)
    for _name in ("claim", "commit", "rows", "counts", "records", "wait"):
        setattr(bus.store, _name, _counted(getattr(bus.store, _name), _log))


def share_of_rate(count: int) -> float:
    with _workers() as workers:
        _send(Call(number) for number in range(count))
        wait_for(lambda: len(_starts()) == count, workers)
    times = sorted(_starts().values())
    windows = [later - earlier for earlier, later in zip(times, times[PER_SECOND:], strict=False)]
    verify("Windows over the limit", sum(window < 1 for window in windows), 0)
    return 100 * len(windows) / sum(windows)


def other_key(count: int) -> float:
    """Milliseconds from dispatch to start, behind a backlog that has only just arrived."""
    with _workers() as workers:
        _send(Call(number) for number in range(count))
        sent_at = time.time()
        bus.dispatch(Call(-1, "quiet"))
        wait_for(lambda: -1 in _starts(), workers)
    return 1000 * (_starts()[-1] - sent_at)


def forecast_error(count: int) -> float:
    with _workers() as workers:
        last = bus.dispatch_many(map(Call, range(count)))[-1].id
        wait_for(lambda: len(_starts()) >= PER_SECOND, workers)
        asked_at, place = time.time(), place_in_line(bus.store, bus.store.rows(ids=[last])[0])
        wait_for(lambda: count - 1 in _starts(), workers)
    real = _starts()[count - 1]
    return 100 * abs(((place and place.expected_at) or 0) - real) / (real - asked_at)


def store_load(count: int) -> float:
    """The workers' calls of the store a second, once the backlog is parked.

    Starts that are spread over the window wake workers more often than bunched ones, and a slow parking
    spreads them for good. So the key first rests for a window, which gives every backlog the same pattern.
    """
    _CALLS.touch()
    _send(Call(number) for number in range(count))
    with _workers() as workers:
        wait_for(_all_sorted, workers)
        key = key_states(bus.store, "api")[0][0].key
        pause_key(bus.store, key, actor="benchmark")
        time.sleep(1.5)
        resume_key(bus.store, key)
        before, started = _CALLS.stat().st_size, len(_starts())
        time.sleep(_WATCHED_FOR)
        calls, state = _CALLS.stat().st_size - before, find_key(bus.store, "api", "noisy")
        verify(
            "A backlog that is being served", bool(state and state.waiting) and len(_starts()) > started, True
        )
    return calls / _WATCHED_FOR


def store_load_of_few(count: int) -> float:
    return store_load(1000)


def page(count: int) -> float:
    """Each key has had one start, and has one message waiting."""
    _send(Daily(number, f"tenant{number // 2}") for number in range(2 * count))
    with _workers() as workers:
        wait_for(
            lambda: (
                not bus.store.records(agenda_space("default"), rank_by=time.time(), limit=1) and _all_sorted()
            ),
            workers,
        )
        wait_for(lambda: [each.total for each in bus.store.counts()] == [count], workers)
    with served() as (url, token, _):
        return max(
            response_time(url + path, token)
            for path in ("/limits", "/limits?limit=daily", "/limits?key=tenant7")
        )


def page_of_few(count: int) -> float:
    return page(100)


@contextmanager
def _workers() -> Iterator[subprocess.Popen[bytes]]:
    with running(("buslens", "worker", f"{__name__}:bus", "--processes", "4")) as workers:
        wait_for(lambda: len(live_workers(bus.store)) == 4, workers)
        yield workers


def _send(calls: Iterator[Call]) -> None:
    while batch := list(islice(calls, 1000)):
        bus.dispatch_many(batch)


def _all_sorted() -> bool:
    return not bus.store.rows(state="ready", lane="", limit=1)


def _starts() -> dict[int, float]:
    lines = _STARTS.read_text().split("\n")[:-1] if _STARTS.exists() else []
    return {int(number): float(at) for number, at in map(str.split, lines)}
