"""Turning the host's switches."""

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .rendering import toast


async def turn_switch(request: Request) -> Response:
    name = request.path_params["name"]
    switch = next((switch for switch in request.state.switches if switch.name == name), None)
    if switch is None:
        raise HTTPException(404, f"There is no switch called {name!r}.")
    async with request.form() as form:
        wanted = form.get("on")
    # The position is named, so that a repeated request cannot turn it back.
    if wanted not in ("true", "false"):
        raise HTTPException(400, "Say which way to turn the switch: on=true or on=false.")
    await run_in_threadpool(switch.turn, wanted == "true")
    return toast(request, f"{switch.label} is {'on' if wanted == 'true' else 'off'}.")


routes = [Route("/switches/{name}", turn_switch, methods=["POST"])]
