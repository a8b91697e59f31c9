"""What buttons and forms post."""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...bus.errors import Conflict
from ...operations import InputError
from .links import Links
from .rendering import toast

Form = dict[str, str]
ShapeT = TypeVar("ShapeT")


def posted(path: str, action: Callable[[Request, Form], Response]) -> Route:
    """`action` runs on a thread. A repeated field reaches it as one text, with spaces between."""

    async def endpoint(request: Request) -> Response:
        async with request.form(max_files=0) as form:
            fields = {name: " ".join(map(str, form.getlist(name))) for name in form}
        try:
            return await run_in_threadpool(action, request, fields)
        except Conflict as conflict:
            named = re.match("[0-9a-f]{24}", str(conflict))
            link = ("View message", Links.of(request).message(named[0])) if named else None
            return toast(request, str(conflict), tone="warning", status=409, link=link)

    return Route(path, endpoint, methods=["POST"])


def read_form(form: Form, shape: type[ShapeT]) -> ShapeT:
    """A field that was left empty counts as not given."""
    try:
        return msgspec.convert(
            {name: value for name, value in form.items() if value.strip()}, shape, strict=False
        )
    except msgspec.ValidationError as error:
        raise InputError(f"The form cannot be read: {str(error)[:200]}.") from error
