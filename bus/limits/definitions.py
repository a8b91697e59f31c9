"""Limits as the application declares them, and what each asks of one message."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, ClassVar, Literal
from uuid import UUID

from msgspec import Struct

from ..diagnostics.redaction import Redactor
from ..errors import ConfigurationError, LimitError
from ..messages.envelope import Envelope
from ..quantities import Duration, seconds
from ..routing.names import checked_name
from .equality import spelling

Kind = Literal["rate", "concurrency", "breaker", "unique"]
KeyFunction = Callable[[Any], object]
Amount = int | Callable[[Any], int]

WHOLE_LIMIT = "(all)"
_KEY_PARTS = (str, bytes, int, float, UUID, Decimal, date, PurePath, type(None))


class Terms(Struct, frozen=True, array_like=True):
    """A limit's numbers for one message."""

    kind: Kind
    allowed: int
    """Starts in a window, messages at once, or failures in a row."""
    period: float = 0.0
    """The window, the breaker's cooldown, or how long a deduplication key lasts."""
    cost: int = 1


class Limit(ABC):
    kind: ClassVar[Kind]
    name: str
    key: KeyFunction | None
    secret: bool

    def __post_init__(self) -> None:
        checked_name(self.name, "A limit's name")
        if not (self.key is None or callable(self.key)):
            raise ConfigurationError(
                f"The key of {self.name} must be a function, such as key=lambda message: message.tenant."
            )

    @abstractmethod
    def terms(self, envelope: Envelope) -> Terms: ...

    @abstractmethod
    def fixed_terms(self) -> tuple[int | None, float | None]:
        """Its allowance and period, where they are the same for every message."""

    def key_of(self, envelope: Envelope) -> str:
        if self.key is None:
            return WHOLE_LIMIT
        key = self._call("key", self.key, envelope)
        parts = [
            part.value if isinstance(part, Enum) else part
            for part in (key if isinstance(key, tuple) else [key])
        ]
        for part in parts:
            if not isinstance(part, _KEY_PARTS):
                raise LimitError(
                    f"The key function of {self.name} gave a {type(part).__qualname__}. "
                    "Return text, a number, a UUID, or a tuple of those."
                )
        # Escaped, so that ("a:b", "c") and ("a", "b:c") stay two keys.
        return ":".join(str(part).replace(":", r"\:") for part in parts) if len(parts) != 1 else str(parts[0])

    def _amount(self, name: str, amount: Amount, envelope: Envelope) -> int:
        value = self._call(name, amount, envelope) if callable(amount) else amount
        if type(value) is not int or value < 1:
            raise LimitError(f"The {name} function of {self.name} gave {value!r}, not a whole number from 1.")
        return value

    def _call(self, name: str, function: Callable[[Any], Any], envelope: Envelope) -> Any:
        try:
            return function(envelope.message)
        except (Exception, SystemExit) as error:
            said = Redactor.of(envelope).text(f"{type(error).__name__}: {error}", 500)
            raise LimitError(
                f"The {name} function of {self.name} failed on {envelope.type}: {said}"
            ) from error

    def _check_amount(self, name: str, amount: Amount) -> None:
        if not callable(amount) and (type(amount) is not int or amount < 1):
            raise ConfigurationError(f"{name} of {self.name} must be a whole number from 1, not {amount!r}.")


@dataclass(frozen=True)
class RateLimit(Limit):
    """At most `n` starts in any window of `per`, for each key, across all workers."""

    kind: ClassVar[Kind] = "rate"
    name: str
    n: Amount
    per: Duration
    key: KeyFunction | None = None
    _: KW_ONLY
    cost: Amount = 1
    secret: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_amount("n", self.n)
        self._check_amount("cost", self.cost)
        seconds(self.per, f"per of {self.name}", positive=True)
        if isinstance(self.n, int) and isinstance(self.cost, int) and self.cost > self.n:
            raise ConfigurationError(
                f"A cost of {self.cost} can never fit in the {self.n} that {self.name} allows."
            )

    def terms(self, envelope: Envelope) -> Terms:
        allowed, cost = self._amount("n", self.n, envelope), self._amount("cost", self.cost, envelope)
        if cost > allowed:
            raise LimitError(
                f"{envelope.type} costs {cost}, more than the {allowed} that {self.name} ever allows."
            )
        return Terms(self.kind, allowed, seconds(self.per, "per"), cost)

    def fixed_terms(self) -> tuple[int | None, float | None]:
        return None if callable(self.n) else self.n, seconds(self.per, "per")


@dataclass(frozen=True)
class ConcurrencyLimit(Limit):
    """At most `n` messages running at once, for each key, across all workers."""

    kind: ClassVar[Kind] = "concurrency"
    name: str
    n: Amount = 1
    key: KeyFunction | None = None
    _: KW_ONLY
    secret: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_amount("n", self.n)

    def terms(self, envelope: Envelope) -> Terms:
        return Terms(self.kind, self._amount("n", self.n, envelope))

    def fixed_terms(self) -> tuple[int | None, float | None]:
        return None if callable(self.n) else self.n, None


@dataclass(frozen=True)
class CircuitBreaker(Limit):
    """After `failures` in a row a key waits for `cooldown`; one message then tries it for the rest."""

    kind: ClassVar[Kind] = "breaker"
    name: str
    failures: int = 5
    cooldown: Duration = 60.0
    key: KeyFunction | None = None
    _: KW_ONLY
    on: type[BaseException] | tuple[type[BaseException], ...] = Exception
    secret: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_amount("failures", self.failures)
        seconds(self.cooldown, f"cooldown of {self.name}", positive=True)
        kinds = self.on if isinstance(self.on, tuple) else (self.on,)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
            raise ConfigurationError(f"on= of {self.name} takes an exception class or a tuple of them.")

    def terms(self, envelope: Envelope) -> Terms:
        return Terms(
            self.kind, self._amount("failures", self.failures, envelope), seconds(self.cooldown, "cooldown")
        )

    def fixed_terms(self) -> tuple[int | None, float | None]:
        return self.failures, seconds(self.cooldown, "cooldown")


@dataclass(frozen=True)
class Deduplicate(Limit):
    """Drops a message whose key an earlier one holds: until that one has ended, and for `ttl` at most."""

    kind: ClassVar[Kind] = "unique"
    name: str
    key: KeyFunction | None = None
    ttl: Duration = timedelta(hours=1)
    _: KW_ONLY
    whole_ttl: bool = False
    """Keep the key after a success too."""
    secret: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        seconds(self.ttl, f"ttl of {self.name}", positive=True)

    def key_of(self, envelope: Envelope) -> str:
        """With no key function, equal messages are duplicates."""
        if self.key:
            return super().key_of(envelope)
        try:
            return f"{envelope.type} {spelling(envelope.message)!r}"
        except (TypeError, ValueError, OverflowError, RecursionError):
            return f"{envelope.type} {envelope.body!r}"

    def terms(self, envelope: Envelope) -> Terms:
        return Terms(self.kind, 1, seconds(self.ttl, "ttl"))

    def fixed_terms(self) -> tuple[int | None, float | None]:
        return 1, seconds(self.ttl, "ttl")


def checked_limits(limits: Limit | Iterable[Limit]) -> tuple[Limit, ...]:
    listed = tuple(limits) if isinstance(limits, Iterable) else (limits,)
    for limit in listed:
        if not isinstance(limit, Limit):
            raise ConfigurationError(
                f"limits= takes a list such as [RateLimit('api', 10, per=60)], not {limit!r}."
            )
    if len({limit.name for limit in listed}) < len(listed):
        raise ConfigurationError("Two limits of one route have the same name. Give each its own.")
    return listed
