"""Toggles that the host application gives its operators."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ..bus.errors import ConfigurationError


@dataclass(frozen=True)
class Switch:
    """Shown in the navigation, and turned by `POST /switches/{name}` with `on=true` or `on=false`."""

    name: str
    label: str
    description: str
    is_on: Callable[[], bool]
    """Called for every page, so it must be quick."""
    turn: Callable[[bool], None]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.name, re.ASCII):
            raise ConfigurationError(
                f"A switch's name is part of a URL: use letters, digits, - and _, not {self.name!r}."
            )
