"""The list of schedules, and their buttons."""

from functools import partial
from typing import get_args

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...operations.schedules import Action, act_on_schedule, schedule_list
from .forms import Form, posted
from .rendering import page, toast


def schedules(request: Request) -> Response:
    found = schedule_list(request.state.operations.sources())
    return page(request, "pages/schedules.html", missing=found.missing, found=found)


def act(action: Action, request: Request, form: Form) -> Response:
    store = request.state.operations.bus.store
    return toast(
        request, act_on_schedule(store, form.get("name", ""), action, actor=request.state.viewer.name)
    )


routes = [
    Route("/schedules", schedules),
    *(posted(f"/schedules/{action}", partial(act, action)) for action in get_args(Action)),
]
