"""/api/messages."""

from starlette.requests import Request

from ...operations import NotFound, Operations
from ...operations.sources import require_answer
from .endpoints import NoArguments, Paging, endpoint


class Search(Paging):
    q: str = ""


def list_messages(operations: Operations, request: Request, search: Search) -> object:
    return require_answer(operations.messages(search.q, search.cursor, search.limit))


def show_message(operations: Operations, request: Request, _: NoArguments) -> object:
    if view := operations.message(request.path_params["id"]):
        return view
    raise NotFound(request.path_params["id"])


routes = [
    endpoint("GET", "/messages", list_messages, Search),
    endpoint("GET", "/messages/{id}", show_message, NoArguments),
]
