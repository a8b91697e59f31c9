"""What an application declares about its messages."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import ConfigurationError
from ..handling.retry import Retry
from ..messages.codec import Codec, Upgrade

_NAME = re.compile(r"[^\s,\x00-\x1f\x7f]{1,200}")


@dataclass(frozen=True, slots=True)
class MessageType:
    kind: type
    name: str | None = None
    aliases: tuple[str, ...] = ()
    upgrade: Upgrade | None = None
    codec: Codec | None = None
    allow_no_handler: bool = False
    after_commit: bool | None = None


@dataclass(frozen=True, slots=True)
class Route:
    kind: type
    queue: str | None
    transport: str | None
    retry: Retry
    timeout: float | None


def read_message_type(
    kind: object, name: str | None = None, aliases: Iterable[str] = (), **options: Any
) -> MessageType:
    if name is not None:
        checked_name(name, "A message's name")
    declared = MessageType(checked_class(kind, "@bus.message"), name, checked_aliases(aliases), **options)
    if declared.upgrade and declared.codec:
        raise ConfigurationError("upgrade= works on JSON; with codec=, upgrade in the codec's decode.")
    return declared


def checked_name(name: object, what: str) -> str:
    """Names appear in commands and searches, where spaces and commas separate."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ConfigurationError(
            f"{what} must be 1 to 200 characters with no spaces or commas, not {name!r}."
        )
    return name


def checked_aliases(aliases: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(
        checked_name(alias, "An alias") for alias in ([aliases] if isinstance(aliases, str) else aliases)
    )


def checked_class(kind: object, call: str) -> type:
    if not isinstance(kind, type):
        raise ConfigurationError(f"{call} takes a message class, not a {type(kind).__qualname__}.")
    return kind
