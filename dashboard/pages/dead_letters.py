"""The list of dead letters, and the actions on them."""

import re
from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...bus.errors import Conflict
from ...operations.model import BulkOutcome, Selection
from ...operations.wording import counted
from .links import Links
from .rendering import page, toast

PAGE_SIZE = 50
_LETTER = re.compile(r"([^:]{1,200}):([0-9]{1,9})")


def dead_letters(request: Request) -> Response:
    cursor = request.query_params.get("cursor") or None
    letters = request.state.operations.dead_letters(cursor, PAGE_SIZE)
    return page(request, "pages/dead_letters.html", missing=letters.missing, letters=letters, cursor=cursor)


def retry(request: Request, letters: list[str]) -> Response:
    operations, actor = request.state.operations, request.state.viewer.name
    selection = _selection_of(letters)
    if len(selection) > 1:
        outcome = operations.retry_selection(selection, actor=actor)
        return _report(
            request, "Retrying", outcome, link=("View messages", Links.of(request).to("/messages"))
        )
    [(message_id, death)] = selection.deaths.items()
    operations.retry(message_id, actor=actor, death=death)
    return toast(request, "Back on its queue.", link=_link_to(request, message_id))


def remove(request: Request, letters: list[str]) -> Response:
    operations, actor = request.state.operations, request.state.viewer.name
    selection = _selection_of(letters)
    undo = ("/dead-letters/restore", {"ids": " ".join(selection.deaths)})
    if len(selection) > 1:
        return _report(request, "Removed", operations.remove_selection(selection, actor=actor), undo=undo)
    [(message_id, death)] = selection.deaths.items()
    operations.remove(message_id, actor=actor, death=death)
    return toast(request, "Removed. It is kept for a day.", undo=undo)


def restore(request: Request, message_ids: list[str]) -> Response:
    operations, actor = request.state.operations, request.state.viewer.name
    if len(message_ids) > 1:
        outcome = operations.restore_selection(operations.select_ids(message_ids), actor=actor)
        return _report(request, "Restored", outcome)
    operations.restore(message_ids[0], actor=actor)
    return toast(request, "Restored to the dead letters.", link=_link_to(request, message_ids[0]))


def _endpoint(
    field: str, action: Callable[[Request, list[str]], Response]
) -> Callable[[Request], Awaitable[Response]]:
    """Gives `action` the words posted as `field`, and explains a conflict."""

    async def endpoint(request: Request) -> Response:
        async with request.form() as form:
            words = [word for value in form.getlist(field) for word in str(value).split()]
        if not 0 < len(words) <= PAGE_SIZE:
            raise HTTPException(400, f"Name from 1 to {PAGE_SIZE} messages in the form field {field!r}.")
        try:
            return await run_in_threadpool(action, request, words)
        except Conflict as conflict:
            link = _link_to(request, words[0].partition(":")[0])
            return toast(request, str(conflict), tone="warning", status=409, link=link)

    return endpoint


def _selection_of(letters: list[str]) -> Selection:
    """Each letter is `ID:DEATH`: the death that the operator saw."""
    deaths = {}
    for letter in letters:
        if not (match := _LETTER.fullmatch(letter)):
            raise HTTPException(400, f"{letter[:80]!r} does not name a dead letter. Write it as ID:DEATH.")
        deaths[match[1]] = int(match[2])
    return Selection(deaths=deaths)


def _report(
    request: Request,
    verb: str,
    outcome: BulkOutcome,
    *,
    link: tuple[str, str] | None = None,
    undo: tuple[str, dict[str, str]] | None = None,
) -> Response:
    if not outcome.moved:
        text = f"Nothing changed: all {outcome.skipped} had moved on since you selected them."
        return toast(request, text, tone="warning", status=409)
    text = f"{verb} {counted(outcome.moved, 'message')}."
    if outcome.skipped:
        text += f" Skipped {outcome.skipped} that had moved on since you selected them."
    return toast(request, text, tone="warning" if outcome.skipped else "success", link=link, undo=undo)


def _link_to(request: Request, message_id: str) -> tuple[str, str]:
    return "View message", Links.of(request).message(message_id)


routes = [
    Route("/dead-letters", dead_letters),
    Route("/dead-letters/retry", _endpoint("letters", retry), methods=["POST"]),
    Route("/dead-letters/remove", _endpoint("letters", remove), methods=["POST"]),
    Route("/dead-letters/restore", _endpoint("ids", restore), methods=["POST"]),
]
