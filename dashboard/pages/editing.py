"""Edit and retry. Nothing is sent until the operator has seen the diff of exactly that text."""

from hashlib import sha256

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ...bus.errors import Conflict
from ...operations import InputError
from ...operations.failures.editing import Editor
from .forms import Form, posted, read_form
from .links import Links
from .rendering import error_page, page


class Submitted(Struct):
    death: int
    payload: str = ""
    reason: str = ""
    reviewed: str = ""
    """The digest of the text whose diff was on the page."""


def open_editor(request: Request) -> Response:
    draft = Editor(request.state.operations, request.path_params["id"]).draft()
    return page(
        request,
        "pages/edit.html",
        draft=draft,
        typed=Submitted(draft.death, draft.payload),
        edit=None,
        problem=None,
    )


def submit(request: Request, form: Form) -> Response:
    typed, edit, problem = read_form(form, Submitted), None, None
    digest = sha256(typed.payload.encode(errors="replace")).hexdigest()
    try:
        editor = Editor(request.state.operations, request.path_params["id"], typed.death)
        try:
            edit = editor.preview(typed.payload)
            if typed.reviewed == digest:
                editor.retry(typed.payload, actor=request.state.viewer.name, reason=typed.reason)
                return RedirectResponse(Links.of(request).message(edit.id), 303)
        except InputError as error:
            problem = str(error)
    except Conflict as conflict:
        return error_page(request, 409, str(conflict))
    typed.reviewed = digest if edit and edit.fields else ""
    return page(request, "pages/edit.html", draft=editor.draft(), typed=typed, edit=edit, problem=problem)


routes = [Route("/messages/{id}/edit", open_editor), posted("/messages/{id}/edit", submit)]
