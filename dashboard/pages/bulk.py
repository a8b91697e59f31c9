"""Bulk operations: the question before one, its start, and the Activity page that follows it."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...operations import InputError
from ...operations.activity import activity_view
from ...operations.audit import clean_reason
from ...operations.bulk import control
from ...operations.bulk.choosing import Scope, choose, estimate
from ...operations.bulk.model import DEFAULT_PACE, MAX_PACE, Kind, Operation
from .forms import Form, posted, read_form
from .links import Links
from .rendering import dialog, page, toast


class Order(Scope, kw_only=True):
    kind: Kind
    reason: str | None = None
    pace: float | None = None


def activity(request: Request) -> Response:
    cursor = request.query_params.get("cursor") or None
    view = activity_view(request.state.operations.sources(), cursor)
    return page(request, "pages/activity.html", missing=view.missing, view=view, cursor=cursor)


def ask(request: Request, form: Form) -> Response:
    order = read_form(form, Order)
    if not (order.all or order.group or order.query):
        raise InputError("Say which messages with a query, a group, or all.")
    if not (count := estimate(request.state.operations, order.kind, order)):
        return toast(request, "No message fits that any longer.", tone="warning", status=409)
    return dialog(
        request,
        "bulk_dialog.html",
        order=order,
        fields=form,
        count=count,
        pace=DEFAULT_PACE,
        max_pace=MAX_PACE,
    )


def start(request: Request, form: Form) -> Response:
    order, operations = read_form(form, Order), request.state.operations
    reason, pace = clean_reason(order.reason), control.checked_pace(order.kind, order.pace)
    selection = choose(operations, order.kind, order)
    return report(
        request,
        control.start(
            operations, order.kind, selection, actor=request.state.viewer.name, reason=reason, pace=pace
        ),
    )


def command(name: control.Command, request: Request, form: Form) -> Response:
    operation = control.command(
        request.state.operations, request.path_params["id"], name, actor=request.state.viewer.name
    )
    if name == "undo":
        return report(request, operation)
    return toast(
        request, {"pause": "Paused.", "resume": "Resumed.", "cancel": "The rest is left untouched."}[name]
    )


def report(request: Request, operation: Operation) -> Response:
    if not operation.has_ended:
        return toast(
            request, f"{operation.title} has begun.", link=("Follow it", Links.of(request).to("/activity"))
        )
    if not operation.moved:
        return toast(
            request, "Nothing changed: they have all moved on since you saw them.", tone="warning", status=409
        )
    undo = (f"/activity/{operation.id}/undo", Form()) if operation.can_undo else None
    return toast(request, operation.outcome, tone="warning" if operation.skipped else "success", undo=undo)


routes = [
    Route("/activity", activity),
    posted("/bulk/ask", ask),
    posted("/bulk", start),
    *(posted(f"/activity/{{id}}/{name}", partial(command, name)) for name in control.COMMANDS),
]
