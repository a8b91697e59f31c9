"""A database that is followed by its URL, for the transactions of `bus.transaction`."""

from functools import partial
from typing import TYPE_CHECKING

from ..errors import ConfigurationError
from ..transactions.outbox import checked_dialect
from ..transactions.sweep import sweep_connection

if TYPE_CHECKING:
    from ..bus import Bus

_CONNECT_TIMEOUT = 10


class PostgresUrl:
    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise ConfigurationError(
                "Following PostgreSQL needs psycopg: pip install 'buslens[postgres]'."
            ) from None
        try:
            self._name = str(psycopg.conninfo.conninfo_to_dict(url).get("dbname") or "")
        except psycopg.Error:
            # Its text would quote the password.
            self._name = ""
        if not self._name:
            raise ConfigurationError("Write the URL to follow like postgresql://user:password@host/database.")
        self._connect = partial(psycopg.connect, url, autocommit=True, connect_timeout=_CONNECT_TIMEOUT)

    def postgres_name(self) -> str:
        return self._name

    def sweep(self, bus: "Bus") -> None:
        with self._connect() as connection:
            sweep_connection(bus, connection)


def follow_url(bus: "Bus", url: str) -> None:
    scheme, _, rest = url.strip().partition("://")
    name = scheme.lower().partition("+")[0]
    dialect = "postgresql" if name == "postgres" else name
    # A SQLite file needs nothing here: its path is noted by its first transaction.
    if checked_dialect(dialect) == "postgresql":
        bus.transactions.sources.append(PostgresUrl(f"postgresql://{rest}"))
