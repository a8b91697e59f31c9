"""The JSON API. Its endpoints reach the store from threads, never from the event loop."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..bus.errors import StoreError
from ..operations import InputError, NotFound, Operations
from ..operations.documents import to_json
from ..operations.inputs import clean_id
from ..operations.model import Selection
from ..operations.sources import require_answer

ArgumentsT = TypeVar("ArgumentsT", bound=Struct)
Death = Annotated[int, Meta(ge=1)]


class NoArguments(Struct, forbid_unknown_fields=True):
    pass


class Paging(NoArguments):
    cursor: str | None = None
    limit: int = 50


class Search(Paging):
    q: str = ""


class SeenDeath(NoArguments):
    death: Death | None = None


class Ids(NoArguments):
    ids: list[str]


class Chosen(NoArguments):
    """Exactly one of these is given."""

    deaths: dict[str, Death] | None = None
    ids: list[str] | None = None
    query: str | None = None
    all: bool = False


def is_api(request: Request) -> bool:
    return f"{request.state.path}/".startswith("/api/")


def json_error(status: int, message: str) -> Response:
    return _json({"error": message}, status)


def list_messages(operations: Operations, request: Request, search: Search) -> object:
    return require_answer(operations.messages(search.q, search.cursor, search.limit))


def show_message(operations: Operations, request: Request, _: NoArguments) -> object:
    if view := operations.message(request.path_params["id"]):
        return view
    raise NotFound(request.path_params["id"])


def list_dead_letters(operations: Operations, request: Request, paging: Paging) -> object:
    return require_answer(operations.dead_letters(paging.cursor, paging.limit))


def show_stats(operations: Operations, request: Request, _: NoArguments) -> object:
    stats = operations.stats()
    if not stats.states:
        raise StoreError(" ".join(stats.missing))
    return stats


def retry(operations: Operations, request: Request, seen: SeenDeath) -> object:
    message_id = clean_id(request.path_params["id"])
    operations.retry(message_id, actor=request.state.viewer.name, death=seen.death)
    return {"id": message_id, "state": "queued"}


def remove(operations: Operations, request: Request, seen: SeenDeath) -> object:
    message_id = clean_id(request.path_params["id"])
    operations.remove(message_id, actor=request.state.viewer.name, death=seen.death)
    return {"id": message_id, "state": "discarded"}


def restore(operations: Operations, request: Request, _: NoArguments) -> object:
    message_id = clean_id(request.path_params["id"])
    operations.restore(message_id, actor=request.state.viewer.name)
    return {"id": message_id, "state": "dead"}


def retry_many(operations: Operations, request: Request, chosen: Chosen) -> object:
    return operations.retry_selection(_selection(operations, chosen), actor=request.state.viewer.name)


def remove_many(operations: Operations, request: Request, chosen: Chosen) -> object:
    return operations.remove_selection(_selection(operations, chosen), actor=request.state.viewer.name)


def restore_many(operations: Operations, request: Request, removed: Ids) -> object:
    return operations.restore_selection(operations.select_ids(removed.ids), actor=request.state.viewer.name)


def _selection(operations: Operations, chosen: Chosen) -> Selection:
    if sum((chosen.deaths is not None, chosen.ids is not None, chosen.query is not None, chosen.all)) != 1:
        raise InputError(
            'Say which dead letters with exactly one of "deaths", "ids", "query" or "all": true.'
        )
    if chosen.deaths is not None:
        return Selection(deaths={clean_id(key): death for key, death in chosen.deaths.items()})
    if chosen.ids is not None:
        return operations.select_ids(chosen.ids)
    if chosen.query is not None and not chosen.query.strip():
        raise InputError('The query is empty. To choose every dead letter, send "all": true.')
    return operations.select_dead(chosen.query or "")


def _json(document: object, status: int = 200) -> Response:
    return Response(to_json(document), status, media_type="application/json")


async def _arguments(request: Request, shape: type[ArgumentsT]) -> ArgumentsT:
    """From the query string and a JSON body. Unknown names are refused, so no misspelt guard is ignored."""
    given: dict[str, object] = dict(request.query_params)
    if request.method != "POST":
        # A form or a URL template sends `limit=` for "none". A change is held to what it says.
        given = {name: value for name, value in given.items() if value}
    try:
        if body := (await request.body()).strip():
            given |= msgspec.json.decode(body, type=dict[str, object])
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body must be a JSON object. {error}.") from error
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        takes = ", ".join(shape.__struct_fields__) or "no arguments"
        raise InputError(f"{str(error)[:200]}. This call takes {takes}.") from error


def _route(
    method: str, path: str, call: Callable[[Operations, Request, ArgumentsT], object], shape: type[ArgumentsT]
) -> Route:
    async def endpoint(request: Request) -> Response:
        arguments = await _arguments(request, shape)
        return await run_in_threadpool(lambda: _json(call(request.state.operations, request, arguments)))

    return Route(f"/api{path}", endpoint, methods=[method], name=f"api_{call.__name__}")


routes = [
    _route("GET", "/messages", list_messages, Search),
    _route("GET", "/messages/{id}", show_message, NoArguments),
    _route("GET", "/dead-letters", list_dead_letters, Paging),
    _route("GET", "/stats", show_stats, NoArguments),
    _route("POST", "/dead-letters/retry", retry_many, Chosen),
    _route("POST", "/dead-letters/remove", remove_many, Chosen),
    _route("POST", "/dead-letters/restore", restore_many, Ids),
    _route("POST", "/dead-letters/{id}/retry", retry, SeenDeath),
    _route("POST", "/dead-letters/{id}/remove", remove, SeenDeath),
    _route("POST", "/dead-letters/{id}/restore", restore, NoArguments),
]
