"""Every URL that a page writes, under the prefix at which the dashboard is served."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode
from zlib import crc32

from starlette.requests import Request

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

    def search(self, field: str, value: str) -> str:
        """The messages whose `field` is `value`."""
        if not re.fullmatch(r"\w[\w.@/-]*", value):
            value = '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
        return self.to("/messages", q=f"{field}:{value}")

    def stylesheets(self) -> list[str]:
        return [
            self.asset(path.name)
            for path in sorted(STATIC.glob("*.css"), key=lambda each: each.stem != "buslens")
        ]

    def asset(self, name: str) -> str:
        return f"{self.base}/static/{name}?v={_fingerprint(name)}"


@cache
def _fingerprint(name: str) -> str:
    """Changes with the file, so that an upgrade never pairs new pages with cached scripts."""
    return f"{crc32((STATIC / name).read_bytes()):08x}"
