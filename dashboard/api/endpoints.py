"""What every call of the API shares. Each reaches the store from threads, never from the event loop."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...bus.errors import StoreError
from ...operations import InputError, Operations
from ...operations.documents import to_json
from ...operations.sources import OUT_OF_REACH, without_causes

ArgumentsT = TypeVar("ArgumentsT", bound=Struct)


class NoArguments(Struct, forbid_unknown_fields=True):
    pass


class Counted(NoArguments):
    limit: int = 50


class Paging(Counted):
    cursor: str | None = None


class Search(Paging):
    q: str = ""


class Why(NoArguments):
    reason: str | None = None


def is_api(request: Request) -> bool:
    return f"{request.state.path}/".startswith("/api/")


def json_error(status: int, message: str) -> Response:
    return _json({"error": message}, status)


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
        takes = ", ".join(sorted(shape.__struct_fields__)) or "no arguments"
        raise InputError(f"{str(error)[:200]}. This call takes {takes}.") from error


def endpoint(
    method: str, path: str, call: Callable[[Operations, Request, ArgumentsT], object], shape: type[ArgumentsT]
) -> Route:
    def document(request: Request, arguments: ArgumentsT) -> object:
        read_only = request.state.viewer.read_only
        try:
            view = call(request.state.operations, request, arguments)
        except StoreError as error:
            if read_only:
                raise StoreError(OUT_OF_REACH) from error
            raise
        if read_only and isinstance(view, Struct) and (missing := getattr(view, "missing", ())):
            return replace(view, missing=without_causes(missing))
        return view

    async def answer(request: Request) -> Response:
        arguments = await _arguments(request, shape)
        return await run_in_threadpool(lambda: _json(document(request, arguments)))

    return Route(f"/api{path}", answer, methods=[method])
