"""Stores, chosen by URL."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ..errors import ConfigurationError
from ..servers.address import needing_extra
from .contract import Store
from .sqlite import SqliteStore

DEFAULT_URL = "sqlite:///.buslens/bus.db"
_SPELLING = (
    "Write sqlite:///bus.db for a relative path, or sqlite:////var/lib/app/bus.db for an absolute one."
)


def store_at(url: str | os.PathLike[str] | None, clock: Callable[[], float]) -> Store:
    """The store that a URL or a file's path names: by default $BUSLENS_BUS, else .buslens/bus.db."""
    if url is None:
        url = os.environ.get("BUSLENS_BUS", "").strip() or DEFAULT_URL
    if not isinstance(url, str | os.PathLike):
        raise ConfigurationError(f"The bus URL must be text, not {type(url).__name__}. {_SPELLING}")
    text = os.fspath(url).strip()
    if not text.isprintable():
        raise ConfigurationError("The bus URL has a line break, or another character that cannot be seen.")
    scheme = re.match(r"(postgres|postgresql|rediss?|valkeys?)(\+\w+)?:/", text.lower())
    if scheme is None:
        return SqliteStore(_file_at(_path_in(text)), clock)
    if scheme[1].startswith("postgres"):
        with needing_extra("postgres", "PostgreSQL"):
            from .postgres import PostgresStore
        return PostgresStore(text, clock)
    with needing_extra("redis", "Redis"):
        from .redis import RedisStore
    return RedisStore(text, clock)


def _path_in(url: str) -> str:
    # Errors repeat only the scheme, since any other part could hold a password.
    match = re.match(r"([A-Za-z][\w+.-]*):(?![^/]*@)(.*)", url, re.DOTALL)
    if not match:
        if re.search(r"://|:.*@|\bpassword\s*=", url):
            raise ConfigurationError(f"The bus URL does not start with a scheme. {_SPELLING}")
        return url
    scheme, rest = match[1].lower(), match[2]
    if scheme.partition("+")[0] not in ("sqlite", "sqlite3"):
        cure = (
            'RabbitMQ is a transport beside the store: Bus(transports={"name": "amqp://..."}).'
            if scheme.startswith("amqp")
            else "Use sqlite:///bus.db, postgresql://host/database or redis://host."
        )
        raise ConfigurationError(f"Buslens has no store for {scheme}: URLs. {cure}")
    if rest.lstrip("/") in ("", ":memory:"):
        return rest.lstrip("/")
    if not rest.startswith("///"):
        raise ConfigurationError(f"A SQLite URL has three or four slashes before its path. {_SPELLING}")
    if "?" in rest:
        raise ConfigurationError("A SQLite URL takes no options. Remove the ? and what follows it.")
    return rest.removeprefix("///")


def _file_at(text: str) -> Path:
    if not text:
        raise ConfigurationError(f"The bus URL names no file. {_SPELLING}")
    if text == ":memory:":
        raise ConfigurationError(
            "The store cannot be :memory:, since workers and the dashboard must share it. "
            "Name a file, such as sqlite:///bus.db; in tests, put it in a temporary folder."
        )
    path = Path(os.path.expanduser(text))
    if text.endswith("/") or os.path.isdir(path):
        raise ConfigurationError(
            f"The bus URL names a folder, {path.absolute()}. Add a file's name: sqlite:///{path / 'bus.db'}"
        )
    if _lacks_leading_slash(text):
        raise ConfigurationError(
            f"The bus URL is relative, so it names {path.absolute()}, whose folder does not exist. "
            f"For /{path} write sqlite:////{path}; to make that folder here, write sqlite:///./{path}"
        )
    return path


def _lacks_leading_slash(text: str) -> bool:
    """Whether the path's folder exists under the root, and not here."""
    folder = os.path.dirname(text)
    return not text.startswith(".") and os.path.isdir(f"/{folder}") and not os.path.isdir(folder or ".")
