"""What an application declares about its messages."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import ConfigurationError
from ..handling.retry import Retry
from ..limits.definitions import Limit, checked_limits
from ..messages.codec import Codec, Upgrade
from ..quantities import Duration, seconds
from .names import checked_aliases, checked_name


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
    limits: tuple[Limit, ...]


def read_message_type(
    kind: object, name: str | None = None, aliases: Iterable[str] = (), **options: Any
) -> MessageType:
    if name is not None:
        checked_name(name, "A message's name")
    declared = MessageType(checked_class(kind, "@bus.message"), name, checked_aliases(aliases), **options)
    if declared.upgrade and declared.codec:
        raise ConfigurationError("upgrade= works on JSON; with codec=, upgrade in the codec's decode.")
    return declared


def read_route(
    kind: object,
    queue: str | None = None,
    transport: str | None = None,
    retry: Retry | None = None,
    timeout: Duration | None = None,
    limits: Iterable[Limit] = (),
) -> Route:
    if not isinstance(retry, Retry | None):
        raise ConfigurationError(f"retry= takes a policy such as Retry(max_retries=5), not {retry!r}.")
    if queue is not None and transport is not None:
        raise ConfigurationError("A route takes queue= or transport=, not both.")
    if queue is not None:
        checked_name(queue, "A queue's name")
    longest = None if timeout is None else seconds(timeout, "timeout", positive=True)
    return Route(
        checked_class(kind, "route"), queue, transport, retry or Retry(), longest, checked_limits(limits)
    )


def checked_class(kind: object, call: str) -> type:
    if not isinstance(kind, type):
        raise ConfigurationError(f"{call} takes a message class, not a {type(kind).__qualname__}.")
    return kind
