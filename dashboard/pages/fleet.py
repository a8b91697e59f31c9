"""Limits, queues and workers, with their pauses and stops."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...operations.limits import limit_list
from ...operations.pausing import Target, set_paused
from ...operations.workers import stop_worker, worker_list
from .forms import Form, posted, read_form
from .rendering import page, toast
from .wording import sentence

KEYS_OF_EACH = 8
KEYS_OF_ONE = 50


def limits(request: Request) -> Response:
    name, key, cursor = (request.query_params.get(each) or None for each in ("limit", "key", "cursor"))
    count = KEYS_OF_ONE if name else KEYS_OF_EACH
    found = limit_list(request.state.operations.sources(), name=name, key=key, cursor=cursor, count=count)
    return page(
        request, "pages/limits.html", missing=found.missing, found=found, name=name, key=key, cursor=cursor
    )


def queues(request: Request) -> Response:
    return page(request, "pages/queues.html")


def workers(request: Request) -> Response:
    found = worker_list(request.state.operations.sources())
    return page(request, "pages/workers.html", missing=found.missing, found=found)


def switch(paused: bool, request: Request, form: Form) -> Response:
    done = set_paused(
        request.state.operations, read_form(form, Target), paused, actor=request.state.viewer.name
    )
    subject = sentence(done.subject) if done.subject.startswith("the ") else done.subject
    return toast(
        request, f"{subject} is paused. Running messages finish." if paused else f"{subject} is resumed."
    )


def stop(request: Request, form: Form) -> Response:
    stop_worker(request.state.operations.bus.store, form.get("worker", ""), actor=request.state.viewer.name)
    return toast(request, "It stops once its running messages finish.")


routes = [
    Route("/limits", limits),
    Route("/queues", queues),
    Route("/workers", workers),
    posted("/pause", partial(switch, True)),
    posted("/resume", partial(switch, False)),
    posted("/workers/stop", stop),
]
