"""The demo's own process: the dashboard, and the traffic."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing

from ..bus import ConfigurationError
from ..dashboard import Switch
from ..dashboard.serving import serve
from .app import SCENES
from .faults import FAULTS
from .studio import DashboardWithStudio
from .traffic import Traffic
from .wiring import bus, collector

USUAL_PORT = 8000


def host(port: int | None, token: str, on_ready: Callable[[str], None]) -> None:
    """Run until interrupted. With no `port`, take the usual one, or any other if that is busy."""
    switches = [
        Switch(fault.name, fault.label, fault.description, fault.is_on, fault.turn)
        for fault in FAULTS.values()
    ]
    # Failed webhooks belong in the dashboard, not under the link in the terminal.
    logging.getLogger("buslens.messages").addHandler(logging.NullHandler())
    with closing(bus), closing(collector), ExitStack() as stack:
        dashboard = DashboardWithStudio(bus, collector, auth=token, switches=switches)

        def begin(url: str) -> None:
            stack.enter_context(Traffic(flow for scene in SCENES for flow in scene.flows))
            on_ready(url)

        try:
            serve(dashboard, host="127.0.0.1", port=USUAL_PORT if port is None else port, on_ready=begin)
        except ConfigurationError:
            if port is not None:
                raise
            serve(dashboard, host="127.0.0.1", port=0, on_ready=begin)
