"""What is left when a run is over, read for the checks."""

import json
import sqlite3
import urllib.request
from contextlib import closing
from pathlib import Path

from buslens.bus import Bus
from buslens.collector import Collector
from buslens.collector.model import STATES

from . import ledger
from .checks import Evidence
from .fleet import TOKEN, Fleet


def gather(folder: Path, fleet: Fleet, bus: Bus) -> Evidence:
    with closing(Collector(folder / ".buslens/traces.db")) as collector:
        traced = {str(state): set(collector.traces.ids(f"state:{state}")) for state in STATES}
    dead = bus.store.rows(state="dead", bodies=True, limit=1_000_000)
    return Evidence(
        entries=ledger.read(folder),
        harms=fleet.harms,
        committed=set(query(folder / "application.db", "SELECT key FROM committed")),
        dead={json.loads(row.body or b"")["key"]: row.id for row in dead},
        traced=traced,
        dead_on_the_dashboard=json.loads(ask_dashboard(fleet, "/api/dead-letters"))["total"],
        integrity={
            path.name: query(path, "PRAGMA integrity_check")[0] for path in folder.glob(".buslens/*.db")
        },
    )


def ask_dashboard(fleet: Fleet, path: str) -> bytes:
    request = urllib.request.Request(
        f"http://127.0.0.1:{fleet.port}{path}", headers={"Authorization": f"Bearer {TOKEN}"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as answer:
        return bytes(answer.read())


def query(path: Path, sql: str) -> list[str]:
    with closing(sqlite3.connect(path, timeout=30)) as database:
        return [row[0] for row in database.execute(sql)]
