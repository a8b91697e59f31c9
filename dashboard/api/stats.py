"""/api/stats and /api/overview."""

from starlette.requests import Request

from ...bus.errors import StoreError
from ...operations import Operations
from ...operations.overview import RANGES, overview
from .endpoints import NoArguments, endpoint


class Period(NoArguments):
    period: str = RANGES[0]


def show_overview(operations: Operations, request: Request, chosen: Period) -> object:
    return overview(operations.sources(), operations.stats(), request.state.late_after, period=chosen.period)


def show_stats(operations: Operations, request: Request, _: NoArguments) -> object:
    stats = operations.stats()
    if not stats.states:
        raise StoreError(" ".join(stats.missing))
    return stats


routes = [
    endpoint("GET", "/stats", show_stats, NoArguments),
    endpoint("GET", "/overview", show_overview, Period),
]
