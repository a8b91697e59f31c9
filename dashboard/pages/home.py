"""Where the dashboard opens."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from .links import Links


async def home(request: Request) -> Response:
    return RedirectResponse(Links.of(request).to("/messages"))


routes = [Route("/", home)]
