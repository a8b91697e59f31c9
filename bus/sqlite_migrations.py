"""Brings a SQLite file's schema up to date, or refuses a file that is not ours to change."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from .sqlite_file import UnusableFile

if TYPE_CHECKING:
    from sqlite_utils import Database


def migrate(connection: sqlite3.Connection, name: str, steps: Sequence[Callable[["Database"], None]]) -> None:
    """Apply the steps that the migration set `name` still lacks. A step is known by its function's name."""
    tables = {table for (table,) in connection.execute("SELECT name FROM sqlite_master")}
    applied = set()
    if "_sqlite_migrations" in tables:
        query = "SELECT name FROM _sqlite_migrations WHERE migration_set = ?"
        applied = {step for (step,) in connection.execute(query, (name,))}
    known = {step.__name__ for step in steps}
    if tables and not applied:
        raise UnusableFile("it is some other database. Name a file of its own, such as a new one.")
    if applied - known:
        raise UnusableFile("a newer version of Buslens has changed it. Upgrade Buslens here too.")
    if applied == known:
        return

    # Imported late, because it takes longer than all the rest of a short-lived sender's work.
    from sqlite_utils import Database, Migrations

    migrations = Migrations(name)
    for step in steps:
        migrations()(step)
    migrations.apply(Database(connection, execute_plugins=False, recursive_triggers=False))
