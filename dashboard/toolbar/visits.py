"""A request as the toolbar sees it, and who is served by default."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..addresses import is_loopback

PATH = "/_buslens"
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


@dataclass(frozen=True)
class Visit:
    """A request, as the toolbar's `allow` function sees it."""

    method: str
    path: str
    """Within the application."""
    query: str
    client: str
    headers: Mapping[str, str]
    """By lower-case name."""
    root: str = ""

    @property
    def is_for_the_toolbar(self) -> bool:
        return f"{self.path}/".startswith(f"{PATH}/")


def is_direct_loopback(visit: Visit) -> bool:
    """The Host header counts too, since another site can point its own name at 127.0.0.1."""
    try:
        host = urlsplit(f"//{visit.headers.get('host', '')}").hostname or ""
    except ValueError:
        return False
    named_locally = host == "localhost" or host.endswith(".localhost") or is_loopback(host)
    return bool(
        named_locally
        and is_loopback(visit.client)
        and not any(name in visit.headers for name in _PROXY_HEADERS)
    )
