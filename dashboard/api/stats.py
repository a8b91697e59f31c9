"""/api/stats."""

from starlette.requests import Request

from ...bus.errors import StoreError
from ...operations import Operations
from .endpoints import NoArguments, endpoint


def show_stats(operations: Operations, request: Request, _: NoArguments) -> object:
    stats = operations.stats()
    if not stats.states:
        raise StoreError(" ".join(stats.missing))
    return stats


routes = [
    endpoint("GET", "/stats", show_stats, NoArguments),
]
