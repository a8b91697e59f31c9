"""The toolbar's own dashboard, which also has the panel, the bar's figures and the list of requests."""

import re
import time
from functools import partial
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...bus.quantities import format_duration
from ...bus.routing.names import checked_name
from ...collector import Collector
from ...operations import NotFound, Operations
from ...operations.inputs import check_page_size, clean_id
from ...operations.requests import RequestView, Totals, recent_requests, request_views
from ..api.endpoints import Counted, NoArguments, endpoint
from ..app import Dashboard
from ..auth import Viewer
from ..pages.forms import Form, posted
from ..pages.navigation import ENTRIES, Entry
from ..pages.rendering import page, toast

PROFILE_COOKIE = "buslens_profile"
_PROFILED_FOR = 600
_FLUSH_DEADLINE = 2.0
_PAUSES = (0, 0.05, 0.1, 0.2, 0.4)
_FRAMED_POLICY = (
    "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'self'; frame-ancestors 'self'"
)


class Also(NoArguments):
    also: str = ""
    """The ids of the page's later requests, with commas between."""


class ToolbarDashboard(Dashboard):
    """The toolbar has decided who may come this far."""

    navigation = (Entry("Requests", "/requests", "request"), *ENTRIES)

    def __init__(self, collector: Collector, editor: str) -> None:
        self.own_routes = [
            Route("/requests", requests),
            posted("/requests/profile", ask_for_profile),
            Route("/requests/{id}", partial(panel, editor)),
            endpoint("GET", "/requests", list_requests, Counted),
            endpoint("GET", "/requests/{id}", show_request, Also),
            endpoint("GET", "/requests/{id}/bar", bar, Also),
        ]
        super().__init__(collector.buses[0], collector, auth=lambda request: Viewer("developer"))


def requests(request: Request) -> Response:
    return page(request, "pages/requests.html", views=_recent(request.state.operations, 50))


def panel(editor: str, request: Request) -> Response:
    views, totals = _views(request, request.query_params.get("also", ""))
    framed = "framed" in request.query_params
    response = page(
        request,
        "pages/request.html",
        views=views,
        totals=totals,
        own_id=clean_id(request.path_params["id"]),
        framed=framed,
        editor_link=partial(_editor_link, editor),
        profiled=request.cookies.get(PROFILE_COOKIE),
    )
    response.headers.update({"Content-Security-Policy": _FRAMED_POLICY, "X-Frame-Options": "SAMEORIGIN"})
    return response


def ask_for_profile(request: Request, form: Form) -> Response:
    if handler := form.get("handler"):
        response = toast(request, "Repeat the request. For ten minutes, this handler's runs are profiled.")
        response.set_cookie(
            PROFILE_COOKIE, checked_name(handler, "A handler's name"), max_age=_PROFILED_FOR, httponly=True
        )
    else:
        response = toast(request, "Profiling is off.")
        response.delete_cookie(PROFILE_COOKIE)
    return response


def list_requests(operations: Operations, request: Request, counted: Counted) -> object:
    check_page_size(counted.limit)
    return {"items": _recent(operations, counted.limit)}


def show_request(operations: Operations, request: Request, given: Also) -> object:
    views, totals = _views(request, given.also)
    return {"items": views, "totals": totals}


def bar(operations: Operations, request: Request, given: Also) -> object:
    views, totals = _views(request, given.also)
    return {
        "totals": totals,
        "time": format_duration(totals.handler_time) if totals.handler_time else None,
        "requests": len(views),
        "hints": sum(len(view.hints) for view in views),
        "raised": any(view.record.error for view in views),
    }


def _recent(operations: Operations, limit: int) -> list[RequestView]:
    operations.collector.flush(_FLUSH_DEADLINE)
    return recent_requests(operations.collector, limit)


def _views(request: Request, also: str) -> tuple[list[RequestView], Totals]:
    collector = request.state.operations.collector
    collector.flush(_FLUSH_DEADLINE)
    ids = [clean_id(each) for each in (request.path_params["id"], *also.split(","))]
    # Another process of the server may have answered, and stores its part a moment later.
    for pause in _PAUSES:
        time.sleep(pause)
        if (found := request_views(collector, ids))[0]:
            return found
    raise NotFound(request.path_params["id"], "request")


def _editor_link(template: str, origin: str) -> str | None:
    place = re.fullmatch(r"(/.*):(\d+) in .*", origin)
    return template.replace("{path}", quote(place[1])).replace("{line}", place[2]) if place else None
