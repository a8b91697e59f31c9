"""Reads messages as lines of a list, without their large bodies."""

import sqlite3
from collections.abc import Iterable
from typing import Any

import msgspec

from ...bus.messages.headers import LimitKey
from ..model import Summary
from ..payloads import payload_data, preview
from ..storage.bulk import as_json, select_rows

_COLUMNS = [name for name in Summary.__struct_fields__ if name not in ("preview", "flow_id", "group", "keys")]
_SELECT = f"""
    SELECT {", ".join(_COLUMNS)}, coalesce(flow_id, id), failure_group, keys, preview,
        iif(preview IS NULL, body, NULL)
    FROM messages LEFT JOIN payloads ON message = key"""
_decode_keys = msgspec.json.Decoder(tuple[LimitKey, ...]).decode


def summaries_by_id(connection: sqlite3.Connection, ids: Iterable[str]) -> dict[str, Summary]:
    wanted = as_json(list(filter(str.isprintable, ids)))
    return {
        found.id: found for found in summaries(connection, "id IN (SELECT value FROM json_each(?))", wanted)
    }


def summaries(connection: sqlite3.Connection, condition: str, *parameters: Any) -> list[Summary]:
    rows = select_rows(connection, len(_COLUMNS) + 5, f"{_SELECT} WHERE {condition}", *parameters)
    return [
        Summary(
            **dict(zip(_COLUMNS, columns, strict=True)),
            flow_id=flow_id,
            group=group,
            keys=_decode_keys(keys) if keys else (),
            preview=preview(payload_data(body)) if body else shown or "",
        )
        for *columns, flow_id, group, keys, shown, body in rows
    ]
