"""Ids, page sizes and cursors, as they arrive from people and programs."""

import re

from ..bus.errors import BuslensError
from ..bus.stores.contract import Row

MAX_PAGE_SIZE = 1000
# Quotes and punctuation that come along when an id is copied from JSON, a log line or a sentence.
_AROUND_AN_ID = "\"'`“”‘’<>()[],;."
_INVISIBLE = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]")


class InputError(BuslensError, ValueError):
    """A page size, cursor or request that cannot be used."""


class NotFound(BuslensError, LookupError):
    """An id that neither the store nor the traces know."""

    def __init__(self, message_id: str) -> None:
        super().__init__(
            f"No message has the id {message_id.strip()[:60]!r}. If it is old, its trace may be gone."
        )


def clean_id(pasted: str) -> str:
    """An id as it is stored, whatever its case and the spaces or quotes around it."""
    cleaned = _INVISIBLE.sub("", pasted).strip(_AROUND_AN_ID).lower()
    return cleaned.encode(errors="replace").decode()


def check_page_size(limit: int) -> None:
    if not 1 <= limit <= MAX_PAGE_SIZE:
        raise InputError(f"limit must be from 1 to {MAX_PAGE_SIZE}, not {limit}.")


def cursor_after(row: Row) -> str:
    return f"{row.due!r}_{row.order}"


def read_cursor(cursor: str) -> tuple[float, int]:
    """The (due, order) that `cursor_after` wrote."""
    match = re.fullmatch(r"(\d{1,20}\.\d{1,20})_(\d{1,19})", cursor.strip())
    if not match or int(match[2]) >= 2**63:
        raise InputError(f"{cursor[:60]!r} is not a cursor. Pass the `next` of the page before, unchanged.")
    return float(match[1]), int(match[2])
