"""A plan: all that the bus does with one message class, worked out once."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from ..diagnostics.marks import is_compared_whole, marked_paths
from ..errors import UnknownType
from ..handling.retry import Retry
from ..limits.definitions import Limit
from ..messages.codec import Codec, JsonCodec
from ..transports.forwarding import FORWARDER
from .declarations import MessageType
from .handlers import Handler
from .transports import SyncTransport


@dataclass(frozen=True)
class Plan:
    declared: MessageType
    name: str
    handlers: tuple[Handler, ...]
    queue: str | None
    """None for a message that runs in its caller."""
    retry: Retry
    timeout: float | None = None
    sync: SyncTransport | None = None
    transport: str | None = None
    limits: tuple[Limit, ...] = ()
    is_async: bool = False
    only: str | None = None
    """The handler whose own copy of the message this plan is for."""
    copies: tuple["Plan", ...] = ()

    def for_copy(self, handler: str | None) -> "Plan":
        if handler is None:
            return self
        for plan in self.copies:
            if handler in plan.handlers[0].names:
                return plan
        raise UnknownType(
            f"This worker has no handler {handler} for {self.name}. Import its module; if it was renamed or "
            f"moved, add @bus.handler(aliases=[{handler!r}])."
        )

    @cached_property
    def after_commit(self) -> bool:
        """Whether a transaction holds the whole message, when the call does not say."""
        if self.declared.after_commit is not None:
            return self.declared.after_commit
        return bool(self.queue) or 0 < len(self.handlers) == len(self.handlers_after_commit)

    @cached_property
    def handlers_after_commit(self) -> tuple[str, ...]:
        return tuple(handler.name for handler in self.handlers if handler.after_commit)

    @cached_property
    def has_sync_handlers(self) -> bool:
        return not all(handler.is_async for handler in self.handlers)

    @cached_property
    def codec(self) -> Codec:
        """Made on first use, since an inline message need not be encodable."""
        return self.declared.codec or JsonCodec(self.declared.kind, self.declared.upgrade)

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        return marked_paths(self.declared.kind)

    @cached_property
    def is_compared_whole(self) -> bool:
        return is_compared_whole(self.declared.kind)

    @property
    def only_publishes(self) -> bool:
        """It goes to a broker, and this bus has no handler for it."""
        return any(handler is FORWARDER for handler in self.handlers)

    @property
    def may_be_stored(self) -> bool:
        return bool(self.queue or (self.sync and self.sync.failure_transport))

    @property
    def allow_no_handler(self) -> bool:
        return self.declared.allow_no_handler

    @property
    def no_handler_advice(self) -> str:
        if (kind := self.declared.kind).__module__ in ("builtins", "types"):
            return (
                f"A message is an instance of a class of your own, such as a dataclass; this {kind.__name__} "
                "is not one. For several messages, use bus.dispatch_many."
            )
        return (
            f"No handler takes {self.name}. Add one with @bus.handler and import its module, "
            "or declare the class with @bus.message(allow_no_handler=True)."
        )


class RouteSummary(Struct, frozen=True):
    type: str
    queue: str | None
    handlers: tuple[str, ...]
    retry: Retry | None
    """None for a message that is run once in its caller."""
    timeout: float | None
    limits: tuple[str, ...]
    in_caller: bool
    """Then its retries follow each other with no wait."""
