"""Who is asking: a token's holder, or whoever the host's own function says."""

import hashlib
import hmac
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from ..bus.errors import ConfigurationError
from .addresses import is_loopback

_SHORTEST_TOKEN = 16
_FEWEST_DIFFERENT = 8
_NAMING_THE_CALLER = ("x-forwarded-for", "x-real-ip", "forwarded")
GUESSABLE = (
    f"could be guessed. For callers on other machines it needs {_SHORTEST_TOKEN} characters or more, "
    f"{_FEWEST_DIFFERENT} of them different. `openssl rand -hex 24` makes a good one."
)


@dataclass(frozen=True)
class Viewer:
    """Someone who is let in. Their name is recorded with each change that they make."""

    name: str = "operator"
    read_only: bool = False


Verdict = Viewer | Response | bool | None
AuthFunction = Callable[[Request], Verdict | Awaitable[Verdict]]


class TokenAuth:
    """One shared token, sent as a Bearer header or swapped for a cookie."""

    def __init__(self, token: str, name: str = "The dashboard's token") -> None:
        if not (token.isascii() and token.isprintable()):
            raise ConfigurationError(f"{name} must be printable ASCII, since it travels in a header.")
        self.is_guessable = len(token) < _SHORTEST_TOKEN or len(set(token)) < _FEWEST_DIFFERENT
        self._token = token.encode()
        # The cookie goes to every port of its host, so it must not be the token itself.
        self._cookie = hmac.new(self._token, b"buslens cookie", hashlib.sha256).hexdigest()

    async def identify(self, request: Request) -> Viewer | None:
        if self.is_bearer(request):
            return Viewer()
        cookie = request.cookies.get(_cookie_name(request), "")
        return Viewer() if hmac.compare_digest(cookie.encode(), self._cookie.encode()) else None

    def is_bearer(self, request: Request) -> bool:
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.accepts(credentials)

    def accepts(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode(errors="replace"), self._token)

    def set_cookie(self, request: Request, response: Response) -> None:
        response.set_cookie(
            _cookie_name(request),
            self._cookie,
            path=request.state.base or "/",
            httponly=True,
            # Strict would withhold it from a link that is followed from a chat or an alert.
            samesite="lax",
            secure="https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto")),
        )


class FunctionAuth:
    """The host's own check. Only True or a `Viewer` lets a request in."""

    def __init__(self, function: AuthFunction) -> None:
        self._function = function

    async def identify(self, request: Request) -> Viewer | Response | None:
        # Called in a thread, a sync function may block, and an async one merely makes its coroutine.
        called = await run_in_threadpool(self._function, request)
        verdict = await called if inspect.isawaitable(called) else called
        if isinstance(verdict, Viewer | Response):
            return verdict
        if verdict is True:
            return Viewer()
        if not verdict:
            return None
        raise ConfigurationError(
            f"The dashboard's auth function returned a {type(verdict).__name__}, so the request is refused. "
            "Return True or Viewer(name) to let it in, and False or None to refuse it."
        )


def auth_from(auth: str | AuthFunction) -> TokenAuth | FunctionAuth:
    if callable(auth):
        return FunctionAuth(auth)
    if not isinstance(auth, str) or not auth.strip():
        raise ConfigurationError(
            "The dashboard needs auth: a token that is not empty, or a function of the request. "
            "secrets.token_urlsafe() makes a good token."
        )
    return TokenAuth(auth.strip())


def is_same_origin(request: Request) -> bool:
    """Browsers say where a request comes from. Other callers do not, and no site can lure them."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    if origin := headers.get("origin"):
        return origin.partition("://")[2] in (headers.get("host"), headers.get("x-forwarded-host"))
    return True


def is_from_another_machine(request: Request) -> bool:
    """A proxy's word counts as this machine only where it plainly says so."""
    if request.client and is_loopback(request.client.host) is False:
        return True
    lines = (line for name in _NAMING_THE_CALLER for line in request.headers.getlist(name))
    return not all(is_loopback(address) for line in lines for address in line.split(","))


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, and two dashboards on one host must not sign each other out."""
    address = f"{request.headers.get('host')}{request.state.base}"
    return f"buslens_{hashlib.sha256(address.encode()).hexdigest()[:8]}"
