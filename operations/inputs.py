"""Ids, page sizes and cursors, as they arrive from people and programs."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from ..bus.errors import BuslensError
from ..bus.stores.contract import Row

MAX_PAGE_SIZE = 1000
# Quotes and punctuation that come along when an id is copied from JSON, a log line or a sentence.
_QUOTES = "\"'`“”‘’"
_AROUND_AN_ID = _QUOTES + "<>()[],;."
_INVISIBLE = re.compile(r"[\u200b-\u200f\u2060\ufeff]")
_LINK = re.compile(r".*/(?:messages|chains|groups)/([0-9a-f]+)(?:[/?#].*)?")
_LABEL = re.compile(r"""^(?:#|(?:message_?)?id["']?[:=])""")


class InputError(BuslensError, ValueError):
    """A page size, cursor or request that cannot be used."""


class NotFound(BuslensError, LookupError):
    """An id that neither the store nor the traces know."""

    def __init__(self, unknown_id: str, noun: str = "message") -> None:
        super().__init__(
            f"No {noun} has the id {unknown_id.strip()[:60]!r}. If it is old, its record may be gone."
        )


class BadCursor(InputError):
    def __init__(self, cursor: str) -> None:
        super().__init__(f"{cursor[:60]!r} is not a cursor. Pass the `next` of the page before, unchanged.")


def clean_id(pasted: str) -> str:
    """An id as it is stored, whatever its case and the spaces, quotes, label or link around it."""
    cleaned = "".join(_INVISIBLE.sub("", pasted).split()).strip(_AROUND_AN_ID).lower()
    if link := _LINK.fullmatch(cleaned):
        return link[1]
    cleaned = _LABEL.sub("", cleaned).strip(_AROUND_AN_ID)
    return cleaned.encode(errors="replace").decode()


def clean_ids(pasted: Iterable[str]) -> list[str]:
    """Each once, whether they come one by one or as lists with commas or spaces."""
    return list(dict.fromkeys(filter(None, map(clean_id, re.split(r"[\s,;]+", " ".join(pasted))))))


def check_page_size(limit: int) -> None:
    if not 1 <= limit <= MAX_PAGE_SIZE:
        raise InputError(f"limit must be from 1 to {MAX_PAGE_SIZE}, not {limit}.")


def cursor_after(row: Row) -> str:
    return f"{row.due!r}_{row.order}"


def read_cursor(cursor: str) -> tuple[float, int]:
    """The (due, order) that `cursor_after` wrote."""
    match = re.fullmatch(r"(\d{1,20}\.\d{1,20})_(\d{1,19})", cursor.strip())
    if not match or int(match[2]) >= 2**63:
        raise BadCursor(cursor)
    return float(match[1]), int(match[2])


def resolve_name(typed: str, known: Iterable[str], noun: str) -> str:
    """The known name that was meant: in any case, and by any ending of a dotted one."""
    names, wanted = sorted(set(known)), _INVISIBLE.sub("", typed).strip().strip(_QUOTES)
    if wanted in names:
        return wanted
    found = [name for name in names if f".{name}".casefold().endswith(f".{wanted}".casefold())]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{wanted[:60]!r} could be {' or '.join(found)}. Give its full name.")
    by_ending = {name.rpartition(".")[2].casefold(): name for name in names}
    close = [
        by_ending[each] for each in get_close_matches(wanted.rpartition(".")[2].casefold(), by_ending, n=1)
    ]
    cure = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(names[:12]) or 'none yet'}."
    raise InputError(f"There is no {noun} {wanted[:60]!r}. {cure}")
