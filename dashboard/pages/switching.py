"""Turning the host's switches."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from .forms import Form, posted
from .rendering import toast


def turn_switch(request: Request, form: Form) -> Response:
    name = request.path_params["name"]
    switch = next((switch for switch in request.state.switches if switch.name == name), None)
    if switch is None:
        raise HTTPException(404, f"There is no switch called {name!r}.")
    wanted = form.get("on")
    # The position is named, so that a repeated request cannot turn it back.
    if wanted not in ("true", "false"):
        raise HTTPException(400, "Say which way to turn the switch: on=true or on=false.")
    switch.turn(wanted == "true")
    return toast(request, f"{switch.label} is {'on' if wanted == 'true' else 'off'}.")


routes = [posted("/switches/{name}", turn_switch)]
