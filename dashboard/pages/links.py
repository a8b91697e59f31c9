"""Every URL that a page writes, under the prefix at which the dashboard is served."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode
from zlib import crc32

from starlette.requests import Request

from ...bus.errors import ConfigurationError
from ...bus.messages.headers import LimitKey
from ...collector.search.grammar import term
from ...operations.limits import page_of_key

STATIC = Path(__file__).parent.parent.parent / "static"


@dataclass(frozen=True)
class Links:
    base: str

    @classmethod
    def of(cls, request: Request) -> "Links":
        return cls(request.state.base)

    def to(self, path: str, **parameters: str | None) -> str:
        """Empty parameters are left out."""
        given = {name: value for name, value in parameters.items() if value}
        return self.base + path + ("?" + urlencode(given, safe=":", errors="replace") if given else "")

    def message(self, message_id: str) -> str:
        return f"{self.base}/messages/{quote(message_id, safe='')}"

    def chain(self, chain_id: str, step: int | None = None) -> str:
        return self.to(f"/chains/{quote(chain_id, safe='')}", step=str(step or ""))

    def group(self, group_id: str, cursor: str | None = None) -> str:
        return self.to(f"/dead-letters/groups/{quote(group_id, safe='')}", cursor=cursor)

    def key(self, key: LimitKey) -> str:
        return self.base + page_of_key(key)

    def search(self, field: str, value: str, state: str | None = None) -> str:
        """The messages whose `field` is `value`."""
        return self.to("/messages", q=term(field, value), state=state)

    def asset(self, name: str) -> str:
        return f"{self.base}/static/{name}?v={_fingerprint(name)}"


@cache
def _fingerprint(name: str) -> str:
    """Changes with the file, so that an upgrade never pairs new pages with cached scripts."""
    return f"{crc32((STATIC / name).read_bytes()):08x}"


def checked_trace_url(given: str | None) -> str | None:
    template = (
        (given or os.environ.get("BUSLENS_TRACE_URL", "")).strip().replace("%7Btrace_id%7D", "{trace_id}")
    )
    if template and not (template.lower().startswith(("http://", "https://")) and "{trace_id}" in template):
        raise ConfigurationError(
            "The trace URL must be a link with {trace_id} in it, such as https://jaeger.example.com/trace/{trace_id}."
        )
    return template or None
