"""/api/dead-letters."""

from typing import Annotated

from msgspec import Meta
from starlette.requests import Request

from ...operations import NotFound, Operations
from ...operations.failures.editing import Editor
from ...operations.failures.groups import group_list, group_view, set_note
from ...operations.inputs import clean_id
from ...operations.sources import require_answer
from .endpoints import Counted, NoArguments, Search, Why, endpoint


class SeenDeath(Why):
    death: Annotated[int, Meta(ge=1)] | None = None


class Edited(SeenDeath, kw_only=True):
    payload: str
    """JSON as text, so that its numbers keep every digit."""
    dry_run: bool = False


class NoteText(NoArguments):
    text: str


def list_dead_letters(operations: Operations, request: Request, search: Search) -> object:
    return require_answer(operations.dead_letters(search.cursor, search.limit, search.q))


def retry(operations: Operations, request: Request, seen: SeenDeath) -> object:
    message_id = clean_id(request.path_params["id"])
    operations.retry(message_id, actor=request.state.viewer.name, death=seen.death, reason=seen.reason)
    return {"id": message_id, "state": "queued"}


def remove(operations: Operations, request: Request, seen: SeenDeath) -> object:
    message_id = clean_id(request.path_params["id"])
    operations.remove(message_id, actor=request.state.viewer.name, death=seen.death, reason=seen.reason)
    return {"id": message_id, "state": "discarded"}


def restore(operations: Operations, request: Request, why: Why) -> object:
    message_id = clean_id(request.path_params["id"])
    operations.restore(message_id, actor=request.state.viewer.name, reason=why.reason)
    # It also undoes a cancelling, after which the message waits again.
    view = operations.message(message_id)
    return {"id": message_id, "state": view.summary.state if view else "unknown"}


def edit(operations: Operations, request: Request, edited: Edited) -> object:
    editor = Editor(operations, request.path_params["id"], edited.death)
    if edited.dry_run:
        return editor.preview(edited.payload)
    return editor.retry(edited.payload, actor=request.state.viewer.name, reason=edited.reason or "")


def list_groups(operations: Operations, request: Request, counted: Counted) -> object:
    return require_answer(group_list(operations.sources(), counted.limit))


def show_group(operations: Operations, request: Request, _: NoArguments) -> object:
    if view := group_view(operations.sources(), request.path_params["id"]):
        return view
    raise NotFound(request.path_params["id"], "failure group")


def write_note(operations: Operations, request: Request, note: NoteText) -> object:
    group_id, actor = request.path_params["id"], request.state.viewer.name
    return {"note": set_note(operations.bus.store, operations.sources(), group_id, note.text, actor=actor)}


routes = [
    endpoint("GET", "/dead-letters", list_dead_letters, Search),
    endpoint("GET", "/dead-letters/groups", list_groups, Counted),
    endpoint("GET", "/dead-letters/groups/{id}", show_group, NoArguments),
    endpoint("POST", "/dead-letters/groups/{id}/note", write_note, NoteText),
    endpoint("POST", "/dead-letters/{id}/retry", retry, SeenDeath),
    endpoint("POST", "/dead-letters/{id}/remove", remove, SeenDeath),
    endpoint("POST", "/dead-letters/{id}/restore", restore, Why),
    endpoint("POST", "/dead-letters/{id}/edit", edit, Edited),
]
