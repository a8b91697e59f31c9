"""What each part of the demo brings to it."""

from collections.abc import Callable
from dataclasses import dataclass

from ..bus import Registry


@dataclass(frozen=True)
class Flow:
    """Something that the service's customers keep doing."""

    act: Callable[[], object]
    every: float
    """Seconds between acts, on average."""
    first: float = 0.0
    """Seconds from the start to the first act."""


@dataclass(frozen=True)
class Scene:
    registry: Registry
    flows: tuple[Flow, ...] = ()
