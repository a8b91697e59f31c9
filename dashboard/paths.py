"""One base path, whether the dashboard stands alone, is mounted, or sits behind a proxy."""

import re
from urllib.parse import quote

from starlette.types import Scope

from ..bus.errors import ConfigurationError


def clean_base_path(typed: str) -> str:
    """`ops/bus/` and `/ops/bus` are both `/ops/bus`; the root is the empty string."""
    steps = [step for step in typed.strip().split("/") if step]
    if not all(re.fullmatch(r"[\w.~@+-]+", step) and step.strip(".") for step in steps):
        raise ConfigurationError(f"The base path must be a plain URL path such as /ops/bus, not {typed!r}.")
    return "".join(f"/{step}" for step in steps)


def split_path(scope: Scope, base_path: str) -> tuple[str, str]:
    """The prefix of URLs as the browser sees them, and the path within the dashboard."""
    path: str = scope["path"]
    mounted_at: str = scope.get("root_path", "").rstrip("/")
    # A host that is told of a stripping proxy has the proxy's prefix in its root path, but not in the path.
    within_host = mounted_at.removeprefix(scope.get("app_root_path", "").rstrip("/"))
    prefixes = sorted({base_path, mounted_at, within_host}, key=len, reverse=True)
    prefix = next((prefix for prefix in prefixes if f"{path}/".startswith(f"{prefix}/")), "")
    return quote(base_path or mounted_at), path.removeprefix(prefix).rstrip("/") or "/"
