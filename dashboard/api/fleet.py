"""Limits, workers and pauses."""

from functools import partial

from starlette.requests import Request

from ...operations import Operations
from ...operations.limits import limit_list
from ...operations.pausing import Target, set_paused
from ...operations.sources import require_answer
from ...operations.workers import stop_worker, worker_list
from .endpoints import Counted, Paging, Why, endpoint


class Keys(Paging):
    name: str | None = None
    key: str | None = None


def list_limits(operations: Operations, request: Request, keys: Keys) -> object:
    return require_answer(
        limit_list(operations.sources(), name=keys.name, key=keys.key, cursor=keys.cursor, count=keys.limit)
    )


def list_workers(operations: Operations, request: Request, counted: Counted) -> object:
    return require_answer(worker_list(operations.sources(), counted.limit))


def stop(operations: Operations, request: Request, why: Why) -> object:
    worker = stop_worker(
        operations.bus.store, request.path_params["id"], actor=request.state.viewer.name, reason=why.reason
    )
    return {"id": worker, "health": "stopping"}


def switch(paused: bool, operations: Operations, request: Request, target: Target) -> object:
    return set_paused(operations, target, paused, actor=request.state.viewer.name)


routes = [
    endpoint("GET", "/limits", list_limits, Keys),
    endpoint("GET", "/workers", list_workers, Counted),
    endpoint("POST", "/workers/{id}/stop", stop, Why),
    endpoint("POST", "/pause", partial(switch, True), Target),
    endpoint("POST", "/resume", partial(switch, False), Target),
]
