"""The list of chains, and one chain's steps."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...operations import InputError, NotFound
from ...operations.chains import FILTERS, STEPS_ON_A_PAGE, chain_list, chain_view
from .rendering import page


def chains(request: Request) -> Response:
    state, cursor = (request.query_params.get(name, "").strip().lower() for name in ("state", "cursor"))
    found = chain_list(request.state.operations.sources(), state, cursor)
    return page(
        request,
        "pages/chains.html",
        missing=found.missing,
        found=found,
        state=state,
        cursor=cursor,
        filters=FILTERS,
    )


def chain(request: Request) -> Response:
    sources, step = request.state.operations.sources(), request.query_params.get("step", "").strip()
    if step and not (step.isdecimal() and len(step) < 10):
        raise InputError(f"{step[:60]!r} is not the number of a step.")
    if (
        view := chain_view(sources, request.path_params["id"], first=int(step) - 1 if step else None)
    ) is None:
        sources.require_both()
        raise NotFound(request.path_params["id"], "chain")
    return page(request, "pages/chain.html", missing=view.missing, chain=view, page_size=STEPS_ON_A_PAGE)


routes = [Route("/chains", chains), Route("/chains/{id}", chain)]
