"""The service's releases. Each 1.x.0 has the same bug, and the 1.x.1 after it mends that."""

import os
from pathlib import Path

from . import data_folder

VARIABLE = "BUSLENS_RELEASE"
FIRST = "1.7.1"


def has_bug(release: str) -> bool:
    return release.endswith(".0")


def following(release: str) -> str:
    minor = int(release.split(".")[1])
    return f"1.{minor}.1" if has_bug(release) else f"1.{minor + 1}.0"


def of_this_process() -> str:
    return os.environ.get(VARIABLE, FIRST)


def latest() -> str:
    """What the workers were last started with."""
    return _record().read_text() if _record().exists() else FIRST


def note_shipped(release: str) -> None:
    draft = _record().with_suffix(".new")
    draft.write_text(release)
    draft.replace(_record())


def _record() -> Path:
    return data_folder() / "release"
