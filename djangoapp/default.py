"""The project's bus and collector, made from the optional `BUSLENS` setting."""

import os
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connections

from ..bus import Bus, ConfigurationError
from ..collector import Collector
from .connections import FreshConnections, fresh_connections


def _options(name: str, variable: str, file: str, location: str) -> dict[str, Any]:
    """By default the files lie under BASE_DIR, so that every process finds them from any folder."""
    options = {key.lower(): value for key, value in _setting.get(name, {}).items()}
    folder = Path(getattr(settings, "BASE_DIR", ".")) / ".buslens"
    return {location: os.environ.get(variable, "").strip() or str(folder / file)} | options


_setting: dict[str, Any] = getattr(settings, "BUSLENS", {})
if unknown := _setting.keys() - {"BUS", "COLLECTOR"}:
    raise ConfigurationError(
        f"The BUSLENS setting has {min(unknown)!r}. It takes BUS and COLLECTOR, each a dict of options."
    )

bus_options = _options("BUS", "BUSLENS_BUS", "bus.db", "url")
collector_options = _options("COLLECTOR", "BUSLENS_TRACES", "traces.db", "path")
bus = Bus(**bus_options)
bus.middleware = (fresh_connections, *bus.middleware)
bus.instruments.append(FreshConnections())
collector = Collector(**collector_options)
collector.attach(bus)
for _alias in connections:
    if connections[_alias].vendor in ("sqlite", "postgresql"):
        bus.follow(_alias)
