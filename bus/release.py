"""The name of the application's release that this process runs."""

import os

_LONGEST = 80


def current_release() -> str | None:
    return " ".join(os.environ.get("BUSLENS_RELEASE", "").split())[:_LONGEST] or None
