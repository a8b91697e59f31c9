"""Where a collector writes: a traces file, or a spool on the way to a dashboard."""

import os
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from ..bus.errors import ConfigurationError
from .environment import variable
from .forwarding.remote import RemoteDashboard

DEFAULT_PATH = ".buslens/traces.db"


class Place(NamedTuple):
    file: Path
    remote: RemoteDashboard | None = None


def read_place(given: str | os.PathLike[str] | None, token: str | None) -> Place:
    if given is not None and not isinstance(given, str | os.PathLike):
        raise ConfigurationError(
            f"Collector takes the path of a traces file, not a {type(given).__name__}. To record a bus, "
            "write collector = Collector(), then collector.attach(bus)."
        )
    text = os.fspath(given or "").strip() or variable("BUSLENS_TRACES") or DEFAULT_PATH
    if text.lower().startswith(("http://", "https://")):
        remote = RemoteDashboard(text, (token or "").strip() or variable("BUSLENS_INGEST_TOKEN"))
        folder = Path(variable("BUSLENS_SPOOL") or ".buslens").expanduser().resolve()
        return Place(folder / f"spool-{blake2b(remote.name.encode(), digest_size=4).hexdigest()}.db", remote)
    if "://" in text or text == ":memory:":
        raise ConfigurationError(
            "The traces location must be the path of a file, such as traces.db, or a dashboard's URL."
        )
    resolved = Path(text).expanduser().resolve()
    if resolved.is_dir():
        raise ConfigurationError(
            f"The traces location {resolved} is a folder. Name a file, such as {resolved / 'traces.db'}."
        )
    return Place(resolved)
