"""Chains as the application writes them."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ..errors import ConfigurationError, NoHandler
from ..messages.codec import encode_checked
from ..messages.envelope import Envelope
from ..messages.headers import ChainFailure, ChainLink

if TYPE_CHECKING:
    from ..bus import Bus
    from ..handling.attempt import Attempt
MOST_STEPS = 100_000


class Chain:
    """Messages that run one after another. A final failure stops the rest, and dispatches `on_error`."""

    def __init__(self, *steps: Any, on_error: Any = None) -> None:
        self.steps = tuple(_flattened(steps))
        self.on_error = on_error
        if not self.steps:
            raise ConfigurationError(
                "A chain needs at least one step, as in Chain(Download(1), Transcode(1))."
            )
        if len(self.steps) > MOST_STEPS:
            raise ConfigurationError(
                f"A chain has at most {MOST_STEPS:,} steps, not {len(self.steps):,}. "
                "Let a handler append the next ones."
            )
        if isinstance(on_error, Chain):
            raise ConfigurationError("on_error is one message. Its handler can dispatch a chain.")

    def __repr__(self) -> str:
        return f"Chain({', '.join(type(step).__name__ for step in self.steps)})"


class ChainEdits:
    """The steps that one handler adds."""

    def __init__(self, bus: "Bus", in_worker: bool) -> None:
        self._bus = bus
        self._in_worker = in_worker
        self.prepended: list[Any] = []
        self.appended: list[Any] = []

    def __bool__(self) -> bool:
        return bool(self.prepended or self.appended)

    def prepend(self, *steps: Any) -> None:
        """Run these next, in this order, before the rest of the chain."""
        self.prepended[:0] = self._checked(steps)

    def append(self, *steps: Any) -> None:
        """Run these after the rest of the chain."""
        self.appended += self._checked(steps)

    def _checked(self, steps: Iterable[Any]) -> list[Any]:
        flat = list(_flattened(steps))
        check_steps(self._bus, flat, stored=self._in_worker)
        return flat


class Remainder(Struct):
    """What is left of a chain that is still in its caller's memory."""

    steps: deque[Any]
    on_error: Any = None

    def add(self, edits: ChainEdits) -> None:
        self.steps.extendleft(reversed(edits.prepended))
        self.steps.extend(edits.appended)


def check_steps(bus: "Bus", steps: Iterable[Any], *, stored: bool) -> None:
    """Refuse now what would break the chain later. From the first step that is stored on, all are."""
    for step in steps:
        plan = bus.catalog.plan_of(step)
        # A process with no handlers at all only produces, and cannot know what its workers handle.
        if not plan.handlers and not plan.allow_no_handler and (bus.catalog.handlers or not plan.queue):
            raise NoHandler(f"A step of this chain could never run. {plan.no_handler_advice}")
        stored = stored or plan.may_be_stored
        if stored:
            encode_checked(plan.codec, step)


def link_of(envelope: Envelope) -> ChainLink:
    """A message that is not in a chain starts one by adding steps."""
    return envelope.headers.chain or ChainLink(envelope.id, 0, 1)


def failure_of(step: Envelope, attempt: "Attempt") -> ChainFailure:
    link = link_of(step)
    return ChainFailure(
        chain_id=link.id,
        position=link.position,
        step_id=step.id,
        step_type=step.type,
        attempts=attempt.number,
        errors=attempt.failures,
    )


def _flattened(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, list | tuple) and not hasattr(step, "_fields"):
            raise ConfigurationError("Give the steps one by one: Chain(*steps), not Chain(steps).")
        if isinstance(step, Chain) and step.on_error is not None:
            raise ConfigurationError("A chain inside another cannot have its own on_error.")
        yield from step.steps if isinstance(step, Chain) else [step]
