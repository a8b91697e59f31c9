"""The errors that Buslens raises. Each message names the cause and, where there is one, the cure."""

from collections.abc import Mapping


class BuslensError(Exception):
    """Base of every error that Buslens raises on purpose."""


class ConfigurationError(BuslensError, ValueError):
    """A URL, option, route or handler that cannot work."""


class EncodingError(BuslensError, ValueError):
    """A message or stamp that would not reach its handler as it was sent."""


class DecodingError(BuslensError):
    """A stored message that this code cannot read."""


class UnknownType(DecodingError):
    """A stored message whose type this process has not registered."""


class NoHandler(BuslensError):
    """A message that nothing handles."""


class StoreError(BuslensError):
    """A store or traces file that cannot be read or written."""


class StoreBusy(StoreError):
    """Another writer held the file for longer than the deadline."""


class BrokerError(StoreError):
    """A broker that cannot be reached, or that would not take a message."""

    is_refusal = False
    """It answered, so the message or its destination is at fault."""


class Conflict(BuslensError):
    """An operator's action on a message that has moved on since they saw it."""


class HandlerTimeout(BuslensError, TimeoutError):
    """A message's handlers ran past its route's timeout."""


class WorkerLost(BuslensError):
    """The process that held a message ended, or went silent, without settling it."""


class WorkerStopped(BuslensError):
    """A handler was cut short because its worker's grace period ran out."""


class LimitError(BuslensError):
    """A limit's key, allowance or cost could not be worked out for a message."""


def refuse_unknown_options(given: Mapping[str, object], known: type, advice: str = "") -> None:
    """`known` is the TypedDict of a call's options."""
    for option in given.keys() - known.__annotations__.keys():
        raise ConfigurationError(
            f"There is no option {option}=. Use {', '.join(known.__annotations__)}.{advice}"
        )
