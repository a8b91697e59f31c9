"""Actions on many messages, and /api/activity, where they are followed."""

from functools import partial

from starlette.requests import Request

from ...operations import Operations
from ...operations.activity import activity_view
from ...operations.audit import clean_reason
from ...operations.bulk import control, records
from ...operations.bulk.choosing import Scope, choose
from ...operations.bulk.model import Kind
from ...operations.sources import require_answer
from .endpoints import NoArguments, Paging, endpoint

_PATHS: dict[Kind, str] = {
    "retry": "/dead-letters/retry",
    "careful": "/dead-letters/careful-retry",
    "remove": "/dead-letters/remove",
    "restore": "/dead-letters/restore",
    "cancel": "/messages/cancel",
    "hasten": "/messages/hasten",
}


class Order(Scope, kw_only=True):
    reason: str | None = None
    pace: float | None = None
    dry_run: bool = False


def start(kind: Kind, operations: Operations, request: Request, order: Order) -> object:
    reason, pace = clean_reason(order.reason), control.checked_pace(kind, order.pace)
    selection = choose(operations, kind, order)
    if order.dry_run:
        return {"total": selection.fitting, "dry_run": True}
    return control.start(
        operations, kind, selection, actor=request.state.viewer.name, reason=reason, pace=pace
    )


def list_activity(operations: Operations, request: Request, paging: Paging) -> object:
    return require_answer(activity_view(operations.sources(), paging.cursor, paging.limit))


def show_operation(operations: Operations, request: Request, _: NoArguments) -> object:
    return records.read(operations.bus.store, request.path_params["id"]).operation


def command(name: control.Command, operations: Operations, request: Request, _: NoArguments) -> object:
    return control.command(operations, request.path_params["id"], name, actor=request.state.viewer.name)


routes = [
    *(endpoint("POST", path, partial(start, kind), Order) for kind, path in _PATHS.items()),
    endpoint("GET", "/activity", list_activity, Paging),
    endpoint("GET", "/activity/{id}", show_operation, NoArguments),
    *(
        endpoint("POST", f"/activity/{{id}}/{name}", partial(command, name), NoArguments)
        for name in control.COMMANDS
    ),
]
