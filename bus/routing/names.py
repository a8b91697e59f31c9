"""Names of queues, types, handlers and limits. They appear in commands and searches."""

import re
from collections.abc import Iterable

from ..errors import ConfigurationError

_NAME = re.compile(r"[^\s,\x00-\x1f\x7f]{1,200}")


def checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ConfigurationError(
            f"{what} must be 1 to 200 characters with no spaces or commas, not {name!r}."
        )
    return name


def checked_aliases(aliases: str | Iterable[str]) -> tuple[str, ...]:
    listed = [aliases] if isinstance(aliases, str) else aliases
    return tuple(checked_name(alias, "An alias") for alias in listed)
