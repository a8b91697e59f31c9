"""/api/messages."""

from functools import partial

from starlette.requests import Request

from ...operations import NotFound, Operations
from ...operations.message_actions import ACTIONS, Action, act_on_message
from ...operations.searching import completions
from ...operations.sources import require_answer
from .endpoints import NoArguments, Search, Why, endpoint


class Typed(NoArguments):
    q: str = ""


def list_messages(operations: Operations, request: Request, search: Search) -> object:
    return require_answer(operations.messages(search.q, search.cursor, search.limit))


def show_message(operations: Operations, request: Request, _: NoArguments) -> object:
    if view := operations.message(request.path_params["id"]):
        return view
    raise NotFound(request.path_params["id"])


def complete(operations: Operations, request: Request, typed: Typed) -> object:
    return completions(operations.sources(), typed.q)


def act(action: Action, operations: Operations, request: Request, why: Why) -> object:
    actor = request.state.viewer.name
    view = act_on_message(operations, request.path_params["id"], action, actor=actor, reason=why.reason)
    return {"id": view.summary.id, "state": view.summary.state, "standing": view.standing}


routes = [
    endpoint("GET", "/completions", complete, Typed),
    endpoint("GET", "/messages", list_messages, Search),
    endpoint("GET", "/messages/{id}", show_message, NoArguments),
    *(endpoint("POST", f"/messages/{{id}}/{action}", partial(act, action), Why) for action in ACTIONS),
]
