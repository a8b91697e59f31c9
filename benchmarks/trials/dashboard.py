"""Buslens: `buslens dashboard` over a long history, while more arrives."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from buslens.operations import Operations
from buslens.operations.bulk import control, records, stepping
from buslens.operations.bulk.choosing import Scope, choose

from .measuring import printed, resident_size, response_time, running, seconds_for, verify

VIEWERS = 20
_QUERIES = (
    "state:dead",
    "-state:succeeded",
    "type:Refund queue:mail",
    "declined",
    "error:TimeoutError tenant10",
    '"gift wrap"',
    "buyer777@example.com",
    "payload.customer.id:4242",
    "payload.customer.currency:JPY,GBP -type:Ship",
    "handler:handle since:1h",
    "attempts:>1",
    "duration:>1ms",
    "buyer1234*",
    "nowhere-to-be-found",
)


@contextmanager
def served() -> Iterator[tuple[str, str, int]]:
    """Its URL, token and process id."""
    with running(("buslens", "dashboard", "--port", "0")) as server:
        url, token = printed(r"(http://\S+)/\?token=(\S+)\n", server).groups()
        yield url, token, server.pid


def slowest_page(count: int) -> float:
    return _visit(count)[0]


def slowest_page_in_a_crowd(count: int) -> float:
    return _visit(count, VIEWERS)[0]


def memory(count: int) -> float:
    return _visit(count)[1]


def cancel(count: int) -> float:
    """Seconds to choose that many by a query, and to cancel them."""
    from .history import bus, collector, order

    for start in range(0, count, 1000):
        bus.dispatch_many(map(order, range(start, min(start + 1000, count))))
    collector.flush()
    operations = Operations(bus, collector)
    return seconds_for(lambda: carry_out(operations, "cancel", Scope(query="example.com"), count))


def carry_out(operations: Operations, action: Any, scope: Scope, count: int) -> None:
    operation = control.start(operations, action, choose(operations, action, scope), actor="benchmark")
    while stepping.step(operations, operation.id):
        pass
    verify("Moved", records.read(operations.bus.store, operation.id).operation.moved, count)


def _visit(count: int, viewers: int = 1) -> tuple[float, float]:
    from . import history

    history.write(count)
    paths = _paths(Operations(history.bus, history.collector), count)
    history.collector.close()
    with running(("python", "-m", history.__name__)) as traffic, served() as (url, token, pid):
        times = {path: _time_for(viewers, url + path, token) for path in paths}
        verify("The traffic's exit status", traffic.poll(), None)
        for path, time in sorted(times.items(), key=lambda each: -each[1]):
            print(f"{time:6.1f} ms  {path}")
        return max(times.values()), resident_size(pid)


def _time_for(viewers: int, url: str, token: str) -> float:
    """The slowest viewer's, when all ask for the same page without a pause."""
    with ThreadPoolExecutor(viewers) as threads:
        return max(threads.map(lambda _: response_time(url, token), range(viewers)))


def _paths(operations: Operations, count: int) -> list[str]:
    [old] = operations.messages(f"payload.number:{count // 1000 * 20}").items
    [step] = operations.messages(f"payload.number:{count // 1000 * 50 + 1}").items
    deep = f"cursor={old.dispatched_at!r}_{old.id}"
    return [
        *(f"/?period={period}" for period in ("15m", "24h", "30d")),
        *(
            "/messages",
            f"/messages?{deep}",
            f"/messages?state=dead&{deep}",
            f"/messages/{old.id}",
            f"/messages/{step.id}",
        ),
        *(f"/messages?q={quote(query)}" for query in _QUERIES),
        *(f"/api/completions?q={typed}" for typed in ("type:", "payload.", "error:", "worker:")),
        *(
            "/dead-letters",
            f"/dead-letters?cursor={old.died_at!r}_0",
            "/dead-letters?q=tenant10",
            f"/dead-letters/groups/{old.group}",
        ),
        *("/chains", "/chains?state=failed", f"/chains?cursor={step.id}", f"/chains/{step.chain_id}"),
        *("/limits", "/queues", "/workers", "/activity", "/metrics", "/api/messages", "/api/dead-letters"),
    ]
