"""Dead letters: their groups, their list, and the buttons of its rows."""

import re

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...collector.search import QueryError
from ...operations import NotFound
from ...operations.activity import latest_operations
from ...operations.bulk import control
from ...operations.bulk.choosing import Scope, choose
from ...operations.bulk.model import Kind
from ...operations.failures.groups import group_list, group_view, set_note
from ...operations.model import DeadLetterList
from .bulk import report
from .forms import Form, posted
from .links import Links
from .rendering import page, toast

PAGE_SIZE = 50
FEW_GROUPS = 5
MANY_GROUPS = 100
_LETTER = re.compile(r"([^:]{1,200}):([0-9]{1,9})")


def dead_letters(request: Request) -> Response:
    query, cursor = (request.query_params.get(name, "").strip() for name in ("q", "cursor"))
    operations, problem = request.state.operations, None
    try:
        letters = operations.dead_letters(cursor or None, PAGE_SIZE, query)
    except QueryError as error:
        letters, problem = DeadLetterList(items=[], next=None, total=0), str(error)
    shown = MANY_GROUPS if "groups" in request.query_params else FEW_GROUPS
    return page(
        request,
        "pages/dead_letters.html",
        status=400 if problem else 200,
        missing=letters.missing,
        letters=letters,
        groups=None if query or cursor else group_list(operations.sources(), shown),
        query=query,
        problem=problem,
        cursor=cursor,
    )


def group(request: Request) -> Response:
    operations, cursor = request.state.operations, request.query_params.get("cursor") or None
    sources = operations.sources()
    if (view := group_view(sources, request.path_params["id"])) is None:
        raise NotFound(request.path_params["id"], "failure group")
    return page(
        request,
        "pages/group.html",
        missing=view.missing,
        view=view,
        letters=operations.dead_letters(cursor, PAGE_SIZE // 2, f"group:{view.id}"),
        bulk=[each for each in latest_operations(sources) if each.group == view.id][:2],
        cursor=cursor,
    )


def write_note(request: Request, form: Form) -> Response:
    operations = request.state.operations
    group_id = request.path_params["id"]
    actor = request.state.viewer.name
    note = set_note(operations.bus.store, operations.sources(), group_id, form.get("text", ""), actor=actor)
    return toast(request, "The note is saved." if note else "The note is deleted.")


def retry(request: Request, form: Form) -> Response:
    if len(deaths := _deaths_in(form)) > 1:
        return _on_many(request, "retry", deaths)
    [(message_id, death)] = deaths.items()
    request.state.operations.retry(message_id, actor=request.state.viewer.name, death=death)
    return toast(request, "Back on its queue.", link=_link_to(request, message_id))


def remove(request: Request, form: Form) -> Response:
    if len(deaths := _deaths_in(form)) > 1:
        return _on_many(request, "remove", deaths)
    [(message_id, death)] = deaths.items()
    request.state.operations.remove(message_id, actor=request.state.viewer.name, death=death)
    return toast(
        request, "Removed. It is kept for a day.", undo=("/dead-letters/restore", {"id": message_id})
    )


def restore(request: Request, form: Form) -> Response:
    message_id = form.get("id", "")
    request.state.operations.restore(message_id, actor=request.state.viewer.name)
    return toast(request, "Restored to the dead letters.", link=_link_to(request, message_id))


def _deaths_in(form: Form) -> dict[str, int]:
    """Each letter is `ID:DEATH`: the death that the operator saw."""
    if not 0 < len(letters := form.get("letters", "").split()) <= PAGE_SIZE:
        raise HTTPException(400, f"Name from 1 to {PAGE_SIZE} messages in the form field 'letters'.")
    deaths = {}
    for letter in letters:
        if not (match := _LETTER.fullmatch(letter)):
            raise HTTPException(400, f"{letter[:80]!r} does not name a dead letter. Write it as ID:DEATH.")
        deaths[match[1]] = int(match[2])
    return deaths


def _on_many(request: Request, kind: Kind, deaths: dict[str, int]) -> Response:
    operations = request.state.operations
    selection = choose(operations, kind, Scope(deaths=deaths))
    return report(request, control.start(operations, kind, selection, actor=request.state.viewer.name))


def _link_to(request: Request, message_id: str) -> tuple[str, str]:
    return "View message", Links.of(request).message(message_id)


routes = [
    Route("/dead-letters", dead_letters),
    Route("/dead-letters/groups/{id}", group),
    posted("/dead-letters/groups/{id}/note", write_note),
    posted("/dead-letters/retry", retry),
    posted("/dead-letters/remove", remove),
    posted("/dead-letters/restore", restore),
]
