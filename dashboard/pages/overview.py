"""The overview, where the dashboard opens."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...operations.overview import RANGES, TYPES_SHOWN, overview
from .rendering import page

ALL_TYPES = 200


def show_overview(request: Request) -> Response:
    given, operations = request.query_params, request.state.operations
    period, order = given.get("period", "").strip().lower() or RANGES[0], given.get("order") or "dispatched"
    stats, types = operations.stats(), ALL_TYPES if "types" in given else TYPES_SHOWN
    view = overview(
        operations.sources(), stats, request.state.late_after, period=period, order=order, types=types
    )
    return page(
        request,
        "pages/overview.html",
        missing=view.missing,
        stats=stats,
        view=view,
        period=period,
        order=order,
        ranges=RANGES,
    )


routes = [Route("/", show_overview)]
