"""The buttons of a waiting message: run now, cancel, and undo."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from ...operations.message_actions import ACTIONS, Action, act_on_message
from ...operations.model import MessageView
from .forms import Form, posted
from .rendering import toast


def _act(action: Action, request: Request, form: Form) -> Response:
    state, message_id = request.state, request.path_params["id"]
    view = act_on_message(
        state.operations, message_id, action, actor=state.viewer.name, reason=form.get("reason")
    )
    return _report(request, action, view)


def _report(request: Request, action: Action, view: MessageView) -> Response:
    if action == "cancel":
        undo = f"/messages/{view.summary.id}/uncancel"
        return toast(request, "Cancelled. You can undo this for a day.", undo=(undo, {}))
    if action == "uncancel":
        return toast(request, "Back in its place in line.")
    if view.holdups.throttle or view.holdups.pause:
        holder = "pause" if view.holdups.pause else "limit"
        return toast(request, f"Now first in line. Its {holder} still holds.")
    return toast(request, "Now first in line.")


routes = [posted(f"/messages/{{id}}/{action}", partial(_act, action)) for action in ACTIONS]
