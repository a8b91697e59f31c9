"""One message: where it stands, its timeline, errors and payload."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...operations.model import STATE_OF
from . import timeline
from .rendering import page

TRACEBACKS_SHOWN = 20
"""Earlier attempts show their error without its frames."""


def message(request: Request) -> Response:
    message_id = request.path_params["id"]
    view = request.state.operations.message(message_id)
    if view is None:
        return page(request, "pages/message_not_found.html", status=404, message_id=message_id)
    return page(
        request,
        "pages/message.html",
        missing=view.missing,
        view=view,
        timeline=timeline.draw(view.timeline, view.attempts, view.events),
        failed_attempts=[attempt for attempt in reversed(view.attempts) if attempt.failures],
        trace_url=request.state.trace_url,
        state_of=STATE_OF,
        tracebacks_shown=TRACEBACKS_SHOWN,
    )


routes = [Route("/messages/{id}", message)]
