"""/api/schedules."""

from functools import partial
from typing import get_args

from starlette.requests import Request

from ...operations import Operations
from ...operations.schedules import Action, act_on_schedule, schedule_list
from ...operations.sources import require_answer
from .endpoints import NoArguments, endpoint


class Named(NoArguments):
    name: str


def list_schedules(operations: Operations, request: Request, _: NoArguments) -> object:
    return require_answer(schedule_list(operations.sources()))


def act(action: Action, operations: Operations, request: Request, named: Named) -> object:
    return {
        "outcome": act_on_schedule(operations.bus.store, named.name, action, actor=request.state.viewer.name)
    }


routes = [
    endpoint("GET", "/schedules", list_schedules, NoArguments),
    *(endpoint("POST", f"/schedules/{action}", partial(act, action), Named) for action in get_args(Action)),
]
