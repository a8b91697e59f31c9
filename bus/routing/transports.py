"""Transports: where a route can lead besides the store's queues."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from ..errors import ConfigurationError
from ..servers.address import needing_extra
from .names import checked_name

if TYPE_CHECKING:
    from ..transports.amqp import AmqpTransport

_FLAGS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)


class SyncTransport:
    """Runs a message in its caller. An option given here wins over the same option in the URL."""

    def __init__(
        self, url: str = "sync://", *, retry: bool | None = None, failure_transport: bool | None = None
    ) -> None:
        parts = urlsplit(url.strip())
        if parts.scheme != "sync" or parts.netloc or parts.path.strip("/"):
            raise ConfigurationError(
                f"{parts.scheme}://... is not a transport that Buslens has. "
                "Write it like sync://?retry=true&failure_transport=true, or amqp://host/?queue=orders."
            )
        options = {"retry": False, "failure_transport": False}
        for name, value in parse_qsl(parts.query.lower(), keep_blank_values=True):
            if name.strip() not in options:
                raise ConfigurationError(
                    f"The sync transport has no option {name!r}. Use {' or '.join(options)}."
                )
            if value.strip() not in _FLAGS:
                raise ConfigurationError(f"The sync transport's {name} must be true or false, not {value!r}.")
            options[name.strip()] = _FLAGS[value.strip()]
        if not isinstance(retry, bool | None) or not isinstance(failure_transport, bool | None):
            raise ConfigurationError(
                "The sync transport's options are True or False; a policy goes on the route."
            )
        self.retry = options["retry"] if retry is None else retry
        self.failure_transport = (
            options["failure_transport"] if failure_transport is None else failure_transport
        )


def read_transports(given: Mapping[str, str | SyncTransport]) -> dict[str, "SyncTransport | AmqpTransport"]:
    return {checked_name(name, "A transport's name"): _read(name, each) for name, each in given.items()}


def _read(name: str, transport: object) -> "SyncTransport | AmqpTransport":
    if isinstance(transport, SyncTransport):
        return transport
    if not isinstance(transport, str):
        raise ConfigurationError(f"The transport {name} must be a URL or a SyncTransport(...).")
    if not re.match(r"amqps?:", transport.strip().lower()):
        return SyncTransport(transport)
    with needing_extra("amqp", "RabbitMQ"):
        from ..transports.amqp import AmqpTransport
    return AmqpTransport(name, transport)
