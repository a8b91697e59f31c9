"""Following the transactions of other libraries. Each is imported only when it is used."""

from typing import TYPE_CHECKING, Any

from ..errors import ConfigurationError

if TYPE_CHECKING:
    from ..bus import Bus


def follow(bus: "Bus", database: Any) -> None:
    libraries = {kind.__module__.partition(".")[0] for kind in type(database).__mro__}
    if isinstance(database, str) and "://" in database:
        from .urls import follow_url

        follow_url(bus, database)
    elif "sqlalchemy" in libraries:
        from .sqlalchemy import follow_sessions

        follow_sessions(bus, database)
    elif "django" in libraries or isinstance(database, str):
        from .django import follow_database

        follow_database(bus, database)
    else:
        raise ConfigurationError(
            "bus.follow takes a SQLAlchemy sessionmaker, a Django database or its alias, or a database URL; "
            f"not a {type(database).__qualname__}. For a plain connection use bus.transaction(connection)."
        )
