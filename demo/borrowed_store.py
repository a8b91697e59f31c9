"""A store of the demo's own, on a server that may hold a real application's too."""

import secrets
import shutil
import time
from contextlib import closing
from pathlib import Path

from ..bus import ConfigurationError
from ..bus.stores import store_at
from ..bus.stores.server import ServerStore
from ..bus.stores.sqlite_bells import bells_folder


def make_store(url: str) -> str:
    """Gives the URL of the new store: under its own schema or prefix, or in a file that was not there."""
    named = store_at(url, time.time)
    if isinstance(named, ServerStore):
        url = named.sibling_url(f"demo_{secrets.token_hex(4)}")
    elif named.exists():
        raise ConfigurationError(f"{named.location} exists, and the demo removes its data. Name a new file.")
    with closing(store_at(url, time.time)) as store:
        store.open()
        return store.url


def remove_store(url: str) -> None:
    store = store_at(url, time.time)
    if isinstance(store, ServerStore):
        store.destroy()
        return
    path = url.removeprefix("sqlite:///")
    for ending in ("", "-wal", "-shm", "-lock"):
        Path(path + ending).unlink(missing_ok=True)
    shutil.rmtree(bells_folder(path), ignore_errors=True)
