"""How a browser comes by its cookie: from the link's token, or from the form on the 401 page."""

import secrets
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from .auth import TokenAuth
from .pages.rendering import templates

PATH = "/sign-in"


def sign_in_page(request: Request, *, has_form: bool, rejected: bool = False, then: str = "") -> Response:
    """It stands alone, with its own styles, so that not even a static file is served without credentials."""
    nonce = secrets.token_urlsafe()
    context = {
        "action": request.state.base + PATH if has_form else None,
        "then": then or _address_without_token(request),
        "rejected": rejected,
        "nonce": nonce,
    }
    policy = f"default-src 'self'; style-src 'nonce-{nonce}'; form-action 'self'; frame-ancestors 'none'"
    page = templates.get_template("sign_in.html").render(context)
    return HTMLResponse(page, 401, {"Content-Security-Policy": policy})


def swap_link_token(request: Request, auth: TokenAuth) -> Response | None:
    """Takes the token out of the address bar, and so out of history, bookmarks and shared links."""
    if not auth.accepts(request.query_params["token"]):
        return None
    return _signed_in(request, auth, _address_without_token(request))


async def submit_form(request: Request, auth: TokenAuth) -> Response:
    async with request.form(max_files=0) as form:
        token, then = str(form.get("token", "")), str(form.get("then", "/"))
    if auth.accepts(token):
        return _signed_in(request, auth, then)
    return sign_in_page(request, has_form=True, rejected=True, then=then)


def _signed_in(request: Request, auth: TokenAuth, then: str) -> Response:
    # Exactly one leading slash: a browser reads two as another host.
    response = RedirectResponse(f"{request.state.base}/{then.lstrip('/')}", status_code=303)
    auth.set_cookie(request, response)
    return response


def _address_without_token(request: Request) -> str:
    if request.method not in ("GET", "HEAD") or request.state.path == PATH:
        return "/"
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    return quote(request.state.path) + (f"?{query}" if query else "")
