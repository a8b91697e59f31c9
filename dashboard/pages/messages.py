"""The searchable list of messages."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ...collector.model import STATES, State
from ...collector.search import QueryError
from ...operations.inputs import clean_id
from ...operations.model import MessageList
from .links import Links
from .rendering import page

PAGE_SIZE = 50
USUAL_STATES: tuple[State, ...] = ("delayed", "queued", "running", "retrying", "succeeded", "dead")
"""These always have a tab. Any other state gets one while it has messages."""


def messages(request: Request) -> Response:
    query, state, cursor = (request.query_params.get(name, "").strip() for name in ("q", "state", "cursor"))
    if state and state not in STATES:
        raise HTTPException(400, f"{state!r} is not a state. The states are {', '.join(STATES)}.")
    # While rows.js holds the list still, it asks for the rows on screen, which may have left this page.
    if held := request.headers.get("Buslens-Held-Rows"):
        search, start = f"id:{held}", None
    else:
        search, start = f"state:{state} {query}" if state else query, cursor
    problem = None
    try:
        found = request.state.operations.messages(search, start, PAGE_SIZE)
    except QueryError as error:
        found, problem = MessageList(items=[], next=None), str(error)
    if (pasted := clean_id(query)) in (item.id for item in found.items):
        return RedirectResponse(Links.of(request).message(pasted))
    return page(
        request,
        "pages/messages.html",
        status=400 if problem else 200,
        missing=found.missing,
        found=found,
        problem=problem,
        query=query,
        state=state,
        cursor=cursor,
        states=STATES,
        usual_states=USUAL_STATES,
    )


routes = [Route("/messages", messages)]
