"""Creates and migrates the PostgreSQL store's schema. Any number of processes may try at once."""

from pathlib import Path
from typing import Any

import psycopg

MIGRATIONS = ("postgres_tables", "postgres_changes")
TABLE = "buslens_migrations"


def has_store(connection: psycopg.Connection[Any], schema: str) -> bool:
    query = "SELECT FROM pg_tables WHERE schemaname = %s AND tablename = %s"
    return bool(connection.execute(query, [schema, TABLE]).rowcount)


def migrate(connection: psycopg.Connection[Any], schema: str) -> None:
    """Needs no right to create anything once the schema is up to date."""
    if not _pending(connection, schema):
        return
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s), -1)", [schema])
        if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
            connection.execute(f'CREATE SCHEMA "{schema}"')
        pending = _pending(connection, schema)
        if not has_store(connection, schema):
            connection.execute(f'CREATE TABLE "{schema}".{TABLE} (name text PRIMARY KEY)')
        for name in pending:
            script = Path(__file__).with_name(f"{name}.sql").read_text()
            connection.execute(script.format(schema=f'"{schema}"', name=f"'{schema}'"))
            connection.execute(f'INSERT INTO "{schema}".{TABLE} VALUES (%s)', [name])


def _pending(connection: psycopg.Connection[Any], schema: str) -> list[str]:
    if not has_store(connection, schema):
        return list(MIGRATIONS)
    applied = {name for (name,) in connection.execute(f'SELECT name FROM "{schema}".{TABLE}')}
    if applied.difference(MIGRATIONS):
        raise psycopg.DatabaseError("it was made by a newer version of Buslens. Upgrade this one")
    return [name for name in MIGRATIONS if name not in applied]
