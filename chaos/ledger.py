"""What every process says that it did, in one append-only file."""

import os
import time
from pathlib import Path
from typing import NamedTuple

PER_SECOND = 40
"""The rate limit, for each tenant."""

_PATH = Path("ledger")


class Entry(NamedTuple):
    what: str
    subject: str
    message_id: str
    pid: int
    at: float


def note(what: str, *subjects: str, message_id: str = "-") -> None:
    now = time.time()
    lines = "".join(f"\n{what} {subject} {message_id} {os.getpid()} {now} ." for subject in subjects)
    file = os.open(_PATH, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.write(file, lines.encode())
    os.close(file)


def read(folder: Path) -> list[Entry]:
    """Less any line that a kill cut short."""
    path = folder / _PATH
    lines = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return [Entry(*words[:3], int(words[3]), float(words[4])) for words in lines if words[5:] == ["."]]
