"""/api/dead-letters."""

from typing import Annotated

from msgspec import Meta
from starlette.requests import Request

from ...operations import InputError, Operations
from ...operations.inputs import clean_id
from ...operations.model import Selection
from ...operations.sources import require_answer
from .endpoints import NoArguments, Paging, endpoint

Death = Annotated[int, Meta(ge=1)]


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


def list_dead_letters(operations: Operations, request: Request, paging: Paging) -> object:
    return require_answer(operations.dead_letters(paging.cursor, paging.limit))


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


routes = [
    endpoint("GET", "/dead-letters", list_dead_letters, Paging),
    endpoint("POST", "/dead-letters/retry", retry_many, Chosen),
    endpoint("POST", "/dead-letters/remove", remove_many, Chosen),
    endpoint("POST", "/dead-letters/restore", restore_many, Ids),
    endpoint("POST", "/dead-letters/{id}/retry", retry, SeenDeath),
    endpoint("POST", "/dead-letters/{id}/remove", remove, SeenDeath),
    endpoint("POST", "/dead-letters/{id}/restore", restore, NoArguments),
]
