"""A plan: all that the bus does with one message class, worked out once."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from ..diagnostics.marks import marked_paths
from ..handling.retry import Retry
from ..messages.codec import Codec, JsonCodec
from .declarations import MessageType
from .handlers import Handler


@dataclass(frozen=True)
class Plan:
    declared: MessageType
    name: str
    handlers: tuple[Handler, ...]
    queue: str | None
    """None for a message that runs inline."""
    retry: Retry
    timeout: float | None

    @cached_property
    def codec(self) -> Codec:
        """Made on first use, since an inline message need not be encodable."""
        return self.declared.codec or JsonCodec(self.declared.kind, self.declared.upgrade)

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        return marked_paths(self.declared.kind)

    @cached_property
    def is_async(self) -> bool:
        return any(handler.is_async for handler in self.handlers)

    @property
    def allow_no_handler(self) -> bool:
        return self.declared.allow_no_handler

    @property
    def no_handler_advice(self) -> str:
        return (
            f"No handler takes {self.name}. Add one with @bus.handler and import its module, "
            "or declare the class with @bus.message(allow_no_handler=True)."
        )


class RouteSummary(Struct, frozen=True):
    type: str
    queue: str | None
    handlers: tuple[str, ...]
    retry: Retry | None
    """None for an inline message."""
    timeout: float | None
