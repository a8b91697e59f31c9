"""The one gate before every route. It refuses whatever it has no reason to let through."""

from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from . import sign_in
from .api import is_api, json_error
from .auth import (
    GUESSABLE,
    AuthFunction,
    TokenAuth,
    Viewer,
    auth_from,
    is_from_another_machine,
    is_same_origin,
)

MAX_BODY_SIZE = 1024 * 1024
_MAX_SIGN_IN_SIZE = 16 * 1024
_READS = ("GET", "HEAD")


class Gate:
    def __init__(self, auth: str | AuthFunction, *, read_only: bool) -> None:
        self._auth = auth_from(auth)
        self._read_only = read_only

    async def answer(self, request: Request) -> ASGIApp | None:
        """The gate's own answer, or None for a request that may go on, which then has `state.viewer`.

        Raises `HTTPException` to refuse. `state.viewer` is set by then only if the caller is known.
        """
        reading = request.method in _READS
        if reading and request.state.path == "/healthz":
            return PlainTextResponse("ok")
        if isinstance(self._auth, TokenAuth):
            # Limiting wrong guesses instead would let any stranger lock the operators out.
            if self._auth.is_guessable and is_from_another_machine(request):
                raise HTTPException(403, f"The dashboard's token {GUESSABLE}")
            if signing_in := self._signing_in(request, self._auth):
                return signing_in

        viewer = await self._auth.identify(request)
        if not isinstance(viewer, Viewer):
            return viewer or self._unauthorized(request)
        request.state.viewer = Viewer(viewer.name, viewer.read_only or self._read_only)

        if not reading:
            _require_same_origin(request)
            if request.state.viewer.read_only:
                raise HTTPException(403, "Your access is read-only, so nothing was changed.")
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BODY_SIZE:
            raise HTTPException(413, "The request's body is over the limit of 1 MiB.")
        return None

    def _signing_in(self, request: Request, auth: TokenAuth) -> ASGIApp | None:
        if request.method in _READS and "token" in request.query_params:
            return sign_in.swap_link_token(request, auth)
        if request.method == "POST" and request.state.path == sign_in.PATH:
            _require_same_origin(request)

            async def submit(request: Request) -> Response:
                return await sign_in.submit_form(request, auth)

            return RequestBodyLimitMiddleware(request_response(submit), _MAX_SIGN_IN_SIZE)
        return None

    def _unauthorized(self, request: Request) -> Response:
        by_token = isinstance(self._auth, TokenAuth)
        if is_api(request):
            cure = "Send the token as `Authorization: Bearer TOKEN`." if by_token else "Sign in first."
            response = json_error(401, f"The credentials are missing or wrong. {cure}")
        else:
            rejected = by_token and "token" in request.query_params
            response = sign_in.sign_in_page(request, has_form=by_token, rejected=rejected)
        if by_token:
            response.headers["WWW-Authenticate"] = 'Bearer realm="Buslens"'
        return response


def _require_same_origin(request: Request) -> None:
    if not is_same_origin(request):
        raise HTTPException(403, "The request came from another site, so nothing was changed.")
