"""The service's own front page, which carries the toolbar."""

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route

from ..dashboard import Dashboard, Toolbar
from ..dashboard.pages.links import Links
from ..dashboard.pages.navigation import ENTRIES, Entry
from ..dashboard.pages.rendering import templates
from .publishing import announce_episode
from .shows import SHOWS
from .signups import receive_sign_up
from .wiring import collector

PATH = "/studio"


def front_page(request: Request) -> Response:
    page = templates.get_template("studio.html")
    return HTMLResponse(page.render(links=Links(""), shows=SHOWS.values()))


async def act(request: Request) -> Response:
    async with request.form() as form:
        if (show := SHOWS.get(str(form.get("show")))) is None:
            raise HTTPException(400, "There is no such show.")
        await run_in_threadpool(receive_sign_up if "follow" in form else announce_episode, show)
    return RedirectResponse(f"{PATH}/shows", 303)


class DashboardWithStudio(Dashboard):
    """The studio lies behind the dashboard's token, so its toolbar needs no guard of its own."""

    navigation = (*ENTRIES, Entry("Studio", f"{PATH}/shows", "request"))
    own_routes = (
        Mount(
            PATH,
            Toolbar(
                Starlette(routes=[Route("/shows", front_page), Route("/shows", act, methods=["POST"])]),
                collector,
                enabled=True,
                allow=lambda visit: True,
            ),
        ),
    )
