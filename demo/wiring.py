"""The bus and its collector, which every process of the service shares."""

import os
from pathlib import Path

from ..bus import Bus
from ..collector import Collector
from . import FOLDER_VARIABLE

# Named outright: the default locations may be those of a real application.
FOLDER = Path(os.environ.get(FOLDER_VARIABLE, ".buslens/demo")).absolute()

bus = Bus(str(FOLDER / "bus.db"))
collector = Collector(str(FOLDER / "traces.db"))
collector.attach(bus)
