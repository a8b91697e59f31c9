"""How big the traces file is."""

import sqlite3

from .bulk import select_one


def file_size(connection: sqlite3.Connection) -> int:
    """Bytes, once its write-ahead log is folded in."""
    return int(
        select_one(connection, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    )


def used_size(connection: sqlite3.Connection) -> int:
    """Bytes, once its free pages are given back too."""
    free = select_one(
        connection, "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    )
    return file_size(connection) - int(free)
