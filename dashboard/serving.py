"""The dashboard as a server of its own."""

import contextlib
import socket
from collections.abc import Callable

import uvicorn

from ..bus.errors import ConfigurationError
from .app import Dashboard

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(dashboard: Dashboard, *, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Run until interrupted. `on_ready` gets the URL, which ends in a slash, once it takes connections."""
    # No access log: the first request has the token in its URL.
    config = uvicorn.Config(
        dashboard, log_level="warning", access_log=False, server_header=False, timeout_graceful_shutdown=3
    )
    with _listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        on_ready(f"{_origin(listener)}{dashboard.base_path}/")
        uvicorn.Server(config).run(sockets=[listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[] "), port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigurationError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another host or port."
        ) from error
    # Connections inherit this. Without it, each answer on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _origin(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = _LOOPBACK_FOR.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
