"""The outbox table, so that the application's database user needs no right to create tables."""

from typing import Any

from django.db import migrations

from ...bus.transactions.outbox import CREATE_TABLE, TABLE


def create(apps: Any, editor: Any) -> None:
    if editor.connection.vendor in ("sqlite", "postgresql"):
        editor.execute(CREATE_TABLE)


def drop(apps: Any, editor: Any) -> None:
    editor.execute(f"DROP TABLE IF EXISTS {TABLE}")


class Migration(migrations.Migration):
    operations = (migrations.RunPython(create, drop),)
