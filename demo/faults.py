"""Faults that the visitor can switch on and off."""

from dataclasses import dataclass
from pathlib import Path

from . import data_folder


@dataclass(frozen=True)
class Fault:
    """Its state is a file, so the dashboard and the workers agree on it."""

    name: str
    label: str
    description: str
    starts_on: bool

    def is_on(self) -> bool:
        return self._marker.exists()

    def turn(self, on: bool) -> None:
        if on:
            self._marker.touch()
        else:
            self._marker.unlink(missing_ok=True)

    @property
    def _marker(self) -> Path:
        return data_folder() / f"{self.name}.on"


SPEECH_OUTAGE = Fault(
    "speech-outage",
    "EU speech outage",
    "European transcripts fail. Turn it off, then retry one.",
    starts_on=True,
)
BAD_RELEASE = Fault(
    "bad-release",
    "Bad release",
    "On ships a bug in renewals. Off ships the fix.",
    starts_on=False,
)
FAULTS = {fault.name: fault for fault in (SPEECH_OUTAGE, BAD_RELEASE)}
