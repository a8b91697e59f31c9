"""Faults that the visitor can switch off, and on again."""

from dataclasses import dataclass
from pathlib import Path

from .wiring import FOLDER


@dataclass(frozen=True)
class Fault:
    """On at the start. Its state is a file, so the dashboard and the workers agree on it."""

    name: str
    label: str
    description: str

    def is_on(self) -> bool:
        return not self._mended.exists()

    def turn(self, on: bool) -> None:
        if on:
            self._mended.unlink(missing_ok=True)
        else:
            self._mended.touch()

    @property
    def _mended(self) -> Path:
        return FOLDER / f"{self.name}.off"
