"""The searchable list of messages."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ...collector.model import STATES, State
from ...collector.search import QueryError
from ...collector.search.grammar import narrowed
from ...operations.model import MessageList
from ...operations.searching import counts_by_state, jump
from .links import Links
from .rendering import page

PAGE_SIZE = 50
USUAL_STATES: tuple[State, ...] = (
    "delayed",
    "queued",
    "throttled",
    "running",
    "retrying",
    "succeeded",
    "dead",
)
"""These always have a tab. Any other state gets one while it has messages."""


def messages(request: Request) -> Response:
    query, state, cursor = (request.query_params.get(name, "").strip() for name in ("q", "state", "cursor"))
    if state and state not in STATES:
        raise HTTPException(400, f"{state!r} is not a state. The states are {', '.join(STATES)}.")
    sources = request.state.operations.sources()
    if target := jump(sources, query):
        links = Links.of(request)
        return RedirectResponse(
            links.message(target.message_id) if target.message_id else links.to("/messages", q=target.query)
        )
    listed = narrowed(f"state:{state}", query) if state else query
    # While rows.js holds the list still, it asks for the rows on screen, which may have left this page.
    if held := request.headers.get("Buslens-Held-Rows"):
        search, start = f"id:{held}", None
    else:
        search, start = listed, cursor
    problem = None
    try:
        found = request.state.operations.messages(search, start, PAGE_SIZE)
    except QueryError as error:
        found, problem = MessageList(items=[], next=None), str(error)
    return page(
        request,
        "pages/messages.html",
        status=400 if problem else 200,
        missing=found.missing,
        found=found,
        problem=problem,
        matches=counts_by_state(sources, query) if query and not problem else None,
        query=query,
        listed=listed,
        state=state,
        cursor=cursor,
        states=STATES,
        usual_states=USUAL_STATES,
    )


routes = [Route("/messages", messages)]
