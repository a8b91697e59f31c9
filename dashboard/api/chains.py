"""/api/chains."""

from starlette.requests import Request

from ...operations import NotFound, Operations
from ...operations.chains import chain_list, chain_view
from ...operations.sources import require_answer
from .endpoints import NoArguments, Paging, endpoint


class Filtered(Paging):
    state: str = ""


class Stretch(NoArguments):
    first: int | None = None


def list_chains(operations: Operations, request: Request, filtered: Filtered) -> object:
    return require_answer(chain_list(operations.sources(), filtered.state, filtered.cursor, filtered.limit))


def show_chain(operations: Operations, request: Request, stretch: Stretch) -> object:
    sources = operations.sources()
    if view := chain_view(sources, request.path_params["id"], first=stretch.first):
        return view
    sources.require_both()
    raise NotFound(request.path_params["id"], "chain")


routes = [
    endpoint("GET", "/chains", list_chains, Filtered),
    endpoint("GET", "/chains/{id}", show_chain, Stretch),
]
